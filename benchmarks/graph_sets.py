"""The large sets of `graphs.py`. Each is made once, and kept in the folder that NEARKIN_BENCH_CACHE names."""

import io
import os
import zipfile
from functools import wraps
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.workloads import data_file, mnist

WORDNET = Path("/usr/share/wordnet")  # Debian's wordnet-base
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"


def cached(make):
    @wraps(make)
    def load():
        if not (folder := os.environ.get("NEARKIN_BENCH_CACHE")):
            return make()
        path = Path(folder) / f"{make.__name__}.npy"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, make())
        return np.load(path)

    return load


def shuffled(rows):
    return rows[np.random.default_rng(0).permutation(len(rows))].astype(np.float32)


def principal_axes(sample, count):
    centred = sample - sample.mean(axis=0)
    return np.linalg.eigh(centred.T @ centred)[1][:, : -count - 1 : -1]


@cached
def digits50():
    """MNIST's training images, rolled by -1 to 2 pixels each way, on 50 principal axes."""
    images = mnist("euclidean", divide=True).rows.reshape(-1, 28, 28)

    def rolled(part):
        for shift in product(range(-1, 3), repeat=2):
            yield np.roll(part, shift, axis=(1, 2)).reshape(len(part), -1)

    axes = principal_axes(np.concatenate(list(rolled(images[::20]))), 50)
    rows = np.concatenate([pixels @ axes for pixels in rolled(images)])
    return shuffled(rows - rows.mean(axis=0))


@cached
def noisy_clusters():
    """40 overlapping normal clusters on 50 axes of falling variance, like single-cell data after PCA."""
    rng, count = np.random.default_rng(0), 1_000_000
    spreads = np.arange(1, 51) ** -0.5
    centres = 1.15 * spreads * rng.standard_normal((40, 50))
    return shuffled(centres[rng.integers(40, size=count)] + spreads * rng.standard_normal((count, 50)))


def structureless():
    return np.random.default_rng(0).standard_normal((200_000, 50), np.float32)


@cached
def glosses():
    """The 117,659 definitions in WordNet 3.0, as unit vectors of 384 values."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    lines = (line for part in ("noun", "verb", "adj", "adv") for line in (WORDNET / f"data.{part}").open())
    texts = [line.partition("| ")[2].strip() for line in lines if not line.startswith(" ")]
    tokenizer = AutoTokenizer.from_pretrained(EMBEDDER)
    model = AutoModel.from_pretrained(EMBEDDER, dtype=torch.bfloat16)
    tokens, rows = tokenizer(texts)["input_ids"], np.empty((len(texts), 384), np.float32)
    lengths = np.array([len(it) for it in tokens])
    for length in np.unique(lengths):  # texts of one length need no padding
        alike = np.flatnonzero(lengths == length)
        for batch in np.array_split(alike, len(alike) * length // 2048 + 1):
            with torch.inference_mode():
                states = model(torch.tensor([tokens[number] for number in batch])).last_hidden_state
            rows[batch] = states.float().mean(dim=1).numpy()
    return shuffled(rows / np.linalg.norm(rows, axis=1, keepdims=True))


@cached
def photo_patches():
    """600,000 colour patches of 5 x 5 pixels, from the photographs of ants and bees."""
    from PIL import Image
    from sklearn.feature_extraction.image import extract_patches_2d

    with zipfile.ZipFile(data_file("photos/ants-bees.zip")) as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(".jpg"))
        photos = [np.asarray(Image.open(io.BytesIO(archive.read(name))).convert("RGB")) for name in names]
    each = -(-600_000 // len(photos))
    patches = [extract_patches_2d(photo, (5, 5), max_patches=each, random_state=0) for photo in photos]
    return shuffled(np.concatenate(patches).reshape(-1, 75))[:600_000]


@cached
def word_contexts():
    """500,000 runs of 8 words in WordNet's definitions, as TF-IDF on 40 latent semantic axes."""
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer

    words = [word for line in (WORDNET / "data.noun").open() for word in line.partition("| ")[2].split()]
    runs = [" ".join(words[start : start + 8]) for start in range(0, 1_000_000, 2)]
    weights = TfidfVectorizer(min_df=3, dtype=np.float32).fit_transform(runs)
    return shuffled(TruncatedSVD(40, random_state=0).fit(weights[::10]).transform(weights))


SETS = {
    "digits50-small": lambda: digits50()[:96_000],
    "digits50": digits50,
    "clusters": noisy_clusters,
    "structureless": structureless,
    "glosses": glosses,
    "patches": photo_patches,
    "contexts": word_contexts,
}
