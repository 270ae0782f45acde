"""Folders and zips of images or text bitmaps, and single ones."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np
import polars as pl

from nearkin.images.depth import BYTE_WHITE
from nearkin.io import limits
from nearkin.io.errors import DataError, counted, listed, shown
from nearkin.io.formats import pixels
from nearkin.io.formats.archives import open_zip, read_member
from nearkin.io.options import ReadOptions
from nearkin.io.raw import Places, RawImages
from nearkin.io.schema import Schema
from nearkin.io.source import PICTURE_SUFFIXES, Source

# Each file's path within the folder or zip, and a way to get its bytes.
Files = dict[str, Callable[[], bytes]]

_BATCH_VALUES = 64 << 20
_SPLIT = re.compile(r"(?i:train(?:ing)?|test(?:ing)?|val(?:id|idation)?)(?:[A-Z_ -].*)?")


def read_images(source: Source, options: ReadOptions, schema: Schema | None) -> Iterator[RawImages]:
    notes: list[str] = []
    wanted = schema.image_shape if schema else None
    with _files(source, notes) as files:
        labels, origin = _labels(list(files))
        measures = {name: pixels.measure(name, load()) for name, load in files.items()}
        sizes = {name: it.shape for name, it in measures.items()}
        white = schema.white_level if schema else _white_level(files, measures)
        shape = wanted or _commonest(list(sizes.values()))
        resized = {name for name, size in sizes.items() if size[:2] != shape[:2]}
        if resized and not wanted:
            notes.append(f"Resized {counted(len(resized), 'image')} to {shape[1]} x {shape[0]} pixels.")
        kept_whole = resized if wanted else set()
        values = int(np.prod(shape)) + max((_own_shape_bytes(sizes[name]) for name in kept_whole), default=0)
        step = len(files) if source.whole else max(1, _BATCH_VALUES // values)
        limits.check_pixels(
            step * int(np.prod(shape)) + source.whole * sum(_own_shape_bytes(sizes[n]) for n in kept_whole)
        )
        every = list(files)
        for start in range(0, len(every), step):
            names = every[start : start + step]
            array = _stack({name: files[name] for name in names}, shape, white, may_be_grey=not wanted)
            pictures = None
            if kept_whole:
                pairs = zip(names, array, strict=True)
                own = (
                    pixels.in_own_shape(name, files[name](), white) if name in kept_whole else a
                    for name, a in pairs
                )
                pictures = np.fromiter(own, object)
            places, listing = Places("image", np.array(names, object)), pl.DataFrame({"file": names})
            some = None if labels is None else labels[start : start + step]
            yield RawImages(array, some, places, listing, {"labels": origin}, notes, pictures, white)


@contextmanager
def _files(source: Source, notes: list[str]) -> Iterator[Files]:
    if source.path and source.is_folder:
        yield _images_among(_folder_files(source.path), notes)
    elif source.head.startswith(b"PK"):
        with source.seekable() as file, open_zip(file) as archive:
            prefix = source.inside + "/" if source.inside else ""
            members = {member.filename.replace("\\", "/"): member for member in archive.infolist()}
            files: Files = {
                name.removeprefix(prefix): partial(read_member, archive, member)
                for name, member in members.items()
                if name.startswith(prefix) and not name.endswith("/")
            }
            if prefix and not files:
                folders = sorted({str(PurePosixPath(name).parent) for name in members} - {"."})
                raise DataError(
                    f"the zip has no folder {shown(source.inside)}. It has {listed(folders) or 'none'}."
                )
            yield _images_among(files, notes)
    else:
        content = source.read(limits.UNPACKED_BYTES + 1)
        yield {source.path.name if source.path else "-": lambda: content}


def _folder_files(root: Path) -> Files:
    files: Files = {}
    seen = set()
    for folder, folders, names in os.walk(root, followlinks=True, onerror=_raise):
        # Class folders are often links, and a link may lead back up.
        if (real := os.path.realpath(folder)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        base = Path(folder)
        prefix = "" if base == root else base.relative_to(root).as_posix() + "/"
        for name in names:
            printable = os.fsencode(prefix + name).decode(errors="backslashreplace")
            files[printable] = (base / name).read_bytes
        if len(files) > limits.FILES:
            break
    return files


def _raise(error: OSError) -> None:
    raise error


def _images_among(files: Files, notes: list[str]) -> Files:
    """The pictures, or else the text bitmaps, in the order of their names."""
    if len(files) > limits.FILES:
        raise DataError(f"it holds more than the limit of {limits.FILES:,} files.")
    visible = sorted(
        name for name in files if not any(part.startswith((".", "__MACOSX")) for part in name.split("/"))
    )
    texts = [name for name in visible if re.search(r"(?i)(?<!readme)(?<!license)\.txt\Z", name)]
    images = [name for name in visible if name.lower().endswith(PICTURE_SUFFIXES)] or texts
    if not images:
        held = f", only {listed(visible, 3)}. For a table, unpack it and name its file" if visible else ""
        raise DataError(f"it holds no images or text bitmaps{held}.")
    if others := sorted(set(visible) - set(images)):
        notes.append(f"Skipped {counted(len(others), 'file')} of other kinds: {listed(others, 3)}.")
    splits = {part for name in images for part in name.split("/")[:-1] if _SPLIT.fullmatch(part)}
    if len(splits) > 1:
        notes.append(f"{listed(sorted(splits))} are read as one set. Add one to the path to read it alone.")
    return {name: files[name] for name in images}


def _commonest(shapes: list[tuple[int, ...]]) -> tuple[int, ...]:
    sizes = Counter(shape[:2] for shape in shapes)
    channels = (3,) if any(len(shape) == 3 for shape in shapes) else ()
    return (*max(sizes, key=lambda size: (sizes[size], -size[0] * size[1])), *channels)


def _white_level(files: Files, measures: dict[str, pixels.Measures]) -> int:
    """The value of white at the bit depth that most pictures have."""
    deep = [name for name, it in measures.items() if it.is_deep]
    if 2 * len(deep) < len(files):
        return BYTE_WHITE
    return max(BYTE_WHITE, *(pixels.own_white_level(name, files[name]()) for name in deep))


def _own_shape_bytes(shape: tuple[int, ...]) -> int:
    """At most this many bytes hold a picture in its own shape."""
    return 4 * min(shape[0], pixels.LONGEST_SCAN) * min(shape[1], pixels.LONGEST_SCAN)


def _stack(files: Files, shape: tuple[int, ...], white: int | None, may_be_grey: bool) -> np.ndarray:
    array = np.empty((len(files), *shape), np.min_scalar_type(white or BYTE_WHITE))
    for position, (name, load) in enumerate(files.items()):
        array[position] = pixels.decode(name, load(), shape, white)
    # Grey images are often saved as colour.
    if may_be_grey and len(shape) == 3 and all((image == image[..., :1]).all() for image in array):
        return np.ascontiguousarray(array[..., 0])
    return array


def _labels(names: list[str]) -> tuple[pl.Series | None, str]:
    """The class is the folder's name or, where folders do not tell classes apart, the start of the file's."""
    paths = [PurePosixPath(name) for name in names]
    folders = [path.parent.name for path in paths]
    # One class may well be called "train".
    if len(set(folders) - {""}) > 1 and not all(map(_SPLIT.fullmatch, set(folders) - {""})):
        return pl.Series([folder or None for folder in folders], dtype=pl.String), "folder names"
    if all("_" in path.stem for path in paths):
        return pl.Series([path.stem.split("_")[0] for path in paths]), "file names, up to the first _"
    return None, "none found"
