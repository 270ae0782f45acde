"""Measures ImageClassifier and PrototypeClassifier beside scikit-learn's plain kNN. Prints Markdown."""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn import neighbors

import nearkin
from benchmarks import image_sets

PHOTOGRAPHED = 300


def mnist(folder):
    train, test = (nearkin.read(folder / f"mnist/{part}-images-idx3-ubyte.gz") for part in ("train", "t10k"))
    return train.X, train.y.to_numpy(), test.X, test.y.to_numpy()


def bitmaps(folder):
    train, test = (nearkin.read(f"{folder}/book/digits.zip/{part}Digits") for part in ("training", "test"))
    return train.X, train.y.to_numpy(), test.X, test.y.to_numpy()


def flat(split, dtype=None):
    train, labels, test, truth = split
    return (
        np.asarray(train.reshape(len(train), -1), dtype),
        labels,
        np.asarray(test.reshape(len(test), -1), dtype),
        truth,
    )


def measure(data, name, model, split):
    train, labels, test, truth = split
    start = time.perf_counter()
    errors = np.sum(model.fit(train, labels).predict(test) != truth)
    seconds, size = time.perf_counter() - start, ""
    if type(model).__module__.startswith("nearkin"):
        with tempfile.TemporaryDirectory() as folder:
            nearkin.save(model, f"{folder}/model")
            size = f"{os.path.getsize(f'{folder}/model') / 1e6:.2f}"
    cells = data, name, f"{errors} of {len(truth)}", f"{errors / len(truth):.2%}", f"{seconds:.2f}", size
    print("|", " | ".join(cells), "|", flush=True)


def beside_plain(data, split):
    # float32 is the type that scikit-learn searches fastest.
    measure(data, "scikit-learn, k=3", neighbors.KNeighborsClassifier(3), flat(split, np.float32))
    measure(data, "ImageClassifier", nearkin.ImageClassifier(), split)


def prototypes(folder):
    split = mnist(folder)
    measure("MNIST", "all rows, k=1", nearkin.KNeighborsClassifier(1), flat(split))
    measure("MNIST", "600 prototypes, as images", nearkin.PrototypeClassifier(600), split)
    measure("MNIST", "600 prototypes, as 784 numbers", nearkin.PrototypeClassifier(600), flat(split))


def condensing(folder):
    split, model = flat(mnist(folder)), nearkin.PrototypeClassifier(method="condensed")
    measure("MNIST", "Hart's subset, as 784 numbers", model, split)
    errors = np.sum(model.predict(split[0]) != split[1])
    print(
        f"| MNIST, training rows | Hart's {len(model.prototypes_)} rows | {errors} of {len(split[1])} | | | |"
    )


def photos(folder):
    train, labels, _, _ = mnist(folder)
    random, held = np.random.default_rng(0), slice(-PHOTOGRAPHED, None)
    for name, test in [
        ("as they are", train[held]),
        ("photographed", [image_sets.photograph(each, random) for each in train[held]]),
    ]:
        measure(
            f"10,000 MNIST digits; others {name}",
            "ImageClassifier",
            nearkin.ImageClassifier(),
            (train[:10_000], labels[:10_000], test, labels[held]),
        )


def others(_):
    beside_plain("Letters in unseen fonts", image_sets.letters(1000))
    beside_plain("Coloured polygons", image_sets.shapes(1000))
    beside_plain("Patches of photographs", image_sets.scenes(1000))
    beside_plain("The same in grey", image_sets.scenes(1000, grey=True))


PARTS = {
    "mnist": lambda folder: beside_plain("MNIST", mnist(folder)),
    "bitmaps": lambda folder: beside_plain("Text bitmaps", bitmaps(folder)),
    "prototypes": prototypes,
    "condensing": condensing,
    "photos": photos,
    "others": others,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default, all")
    parser.add_argument("--data", type=Path, default=os.environ.get("NEARKIN_DATA"), help="or NEARKIN_DATA")
    options = parser.parse_args()
    train, labels, test, _ = image_sets.letters(100)
    for model in (nearkin.ImageClassifier(), nearkin.PrototypeClassifier()):  # loads the compiled code
        model.fit(train, labels).predict(test)
    print("| Data | Model | Errors | Rate | Fit and predict, s | File, MB |\n|---|---|---|---|---|---|")
    for part in options.parts or PARTS:
        PARTS[part](options.data)


if __name__ == "__main__":
    main()
