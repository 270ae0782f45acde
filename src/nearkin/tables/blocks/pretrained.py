"""Embeds texts and pictures with a pretrained model from Hugging Face or a folder (extra `embed`)."""

import json
import os
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash

from nearkin.runtime.threads import spans

_TEXT_BATCH, _PICTURE_BATCH = 32, 8
_MOST_TOKENS = 512
_REMEMBERED_BYTES = 1 << 30


class Pretrained(NamedTuple):
    """Names a model and its exact version. A model file holds this, and not the weights."""

    name: str  # on Hugging Face, or a folder
    revision: str  # the commit or, for a folder, a hash of its weights

    def embed(self, items: Sequence[Any] | np.ndarray) -> np.ndarray:
        """Give a float32 row of unit length for each text, or each (height, width, 3) picture of bytes."""
        network, keys = _network(*self), list(map(_digest, items))
        found = {key: network.remembered[key] for key in keys if key in network.remembered}
        # Texts of like length share a batch, which then needs little padding.
        new = {key: item for key, item in zip(keys, items, strict=True) if key not in found}
        waiting = sorted(new, key=lambda key: len(new[key]))
        for span in _with_progress(spans(len(waiting), network.batch_size), self.name):
            found.update(zip(waiting[span], network.run([new[key] for key in waiting[span]]), strict=True))
        network.remember({key: found[key] for key in waiting})
        return np.array([found[key] for key in keys], np.float32)

    @property
    def takes_pictures(self) -> bool:
        return _network(*self).takes_pictures


def find_model(name: str) -> Pretrained:
    """Fetch a model's present version, or raise a ValueError that says why it cannot be had."""
    with _loading(name) as transformers:
        if os.path.isdir(name):
            return Pretrained(os.path.abspath(name), _hash_of_weights(name))
        # The hub's cache keeps each version in a folder that is named after its commit.
        return Pretrained(name, Path(transformers.utils.cached_file(name, "config.json")).parent.name)


class _Network:
    """A loaded model, and the embeddings that it has computed, so that folds need not repeat them."""

    def __init__(self, name: str, revision: str) -> None:
        self.remembered: OrderedDict[bytes, np.ndarray] = OrderedDict()
        with _loading(name) as transformers:
            if os.path.isdir(name) and _hash_of_weights(name) != revision:
                raise ValueError("its weights have changed since the fit. Restore them, or fit again")
            version = {} if os.path.isdir(name) else {"revision": revision}
            safely = {"trust_remote_code": False, **version}
            self._model = transformers.AutoModel.from_pretrained(name, use_safetensors=True, **safely).float()
            self.takes_pictures = self._model.main_input_name == "pixel_values"
            preparing = transformers.AutoImageProcessor if self.takes_pictures else transformers.AutoTokenizer
            self._prepare = preparing.from_pretrained(name, **safely)
            self._uses_first_token = False
            with suppress(OSError):  # only the models of sentence-transformers say how they pool their tokens
                pooling = Path(transformers.utils.cached_file(name, "1_Pooling/config.json", **version))
                self._uses_first_token = json.loads(pooling.read_text()).get("pooling_mode_cls_token", False)
        self.batch_size = _PICTURE_BATCH if self.takes_pictures else _TEXT_BATCH

    def run(self, items: list[Any]) -> np.ndarray:
        import torch

        try:
            with torch.inference_mode():
                vectors = self._of_pictures(items) if self.takes_pictures else self._of_texts(items)
        except (ValueError, TypeError, AttributeError) as error:
            raise ValueError(
                f"The model {self._model.name_or_path!r} gives no embeddings. It must be an encoder of texts "
                f"alone or of pictures alone: {_first_line(error)}."
            ) from error
        return torch.nn.functional.normalize(vectors.flatten(1)).numpy()

    def _of_pictures(self, pictures: list[np.ndarray]) -> Any:
        output = self._model(
            **self._prepare(pictures, return_tensors="pt", input_data_format="channels_last")
        )
        # A vision transformer's first token stands for the whole picture. A convolutional network is pooled.
        states = output.last_hidden_state
        return states[:, 0] if states.ndim == 3 else output.pooler_output

    def _of_texts(self, texts: list[str]) -> Any:
        longest = min(self._prepare.model_max_length, _MOST_TOKENS)
        tokens = self._prepare(texts, padding=True, truncation=True, max_length=longest, return_tensors="pt")
        states = self._model(**tokens).last_hidden_state
        return (
            states[:, 0] if self._uses_first_token else (states * tokens["attention_mask"][..., None]).sum(1)
        )

    def remember(self, vectors: dict[bytes, np.ndarray]) -> None:
        self.remembered.update(vectors)
        size = next((vector.nbytes for vector in vectors.values()), 0)
        while len(self.remembered) * size > _REMEMBERED_BYTES:
            self.remembered.popitem(last=False)


_network = lru_cache(2)(_Network)


@contextmanager
def _loading(name: str) -> Iterator[Any]:
    """Give the module `transformers`, with its own messages off, and put its errors into one sentence."""
    try:
        import torch  # noqa: F401
        import transformers
    except ImportError as error:
        raise ValueError(
            f"The model {name!r} needs PyTorch and transformers. In your clone of nearkin, run: "
            'pip install ".[embed]"'
        ) from error
    logging = transformers.logging
    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield transformers
    except (OSError, ValueError, ImportError) as error:
        cause = _first_line(error)
        raise ValueError(
            f"Cannot load the model {name!r}, which must be a name on Hugging Face or a folder: {cause}."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")


def _with_progress(batches: list[slice], name: str) -> Iterator[slice]:
    """Show a bar on a terminal, once the work has taken two seconds."""
    from tqdm import tqdm

    total = batches[-1].stop if batches else 0
    with tqdm(total=total, desc=f"Embedding with {name}", delay=2, leave=False, disable=None) as bar:
        for batch in batches:
            yield batch
            bar.update(batch.stop - batch.start)


def _digest(item: str | np.ndarray) -> bytes:
    content = (
        item.encode(errors="replace") if isinstance(item, str) else b"%a" % (item.shape,) + item.tobytes()
    )
    return xxhash.xxh3_128_digest(content)


def _hash_of_weights(folder: str) -> str:
    state = xxhash.xxh3_128()
    for path in sorted(Path(folder).glob("*.safetensors")):
        with path.open("rb") as file:
            while block := file.read(1 << 24):
                state.update(block)
    return state.hexdigest()
