"""The image and prototype classifiers: fit plus predict. The remarks give both contenders' errors."""

from functools import partial

import numpy as np
from PIL import Image, ImageDraw
from sklearn.cluster import KMeans
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

import nearkin
from benchmarks.survey.trial import Trial

SIDE, CLASSES = 24, 12


def _split(size, small, large, draw):
    """Training rows and labels, then test ones, which number a quarter as many."""
    count = {"small": small, "large": large, "tenfold": 10 * large}[size]
    rows, labels = draw(count + count // 4)
    return rows[:count], labels[:count], rows[count:], labels[count:]


def scribbles(rng, count):
    """A class is a line through six points, which each image draws with a shaky and slanted hand."""
    shapes, labels = rng.uniform(-1, 1, (CLASSES, 6, 2)), rng.integers(CLASSES, size=count)
    lines = (shapes[labels] + rng.normal(0, 0.14, (count, 6, 2))) @ (
        np.eye(2) + rng.normal(0, 0.1, (count, 2, 2))
    )
    images = []
    for line in SIDE + 0.65 * SIDE * lines:
        image = Image.new("L", (2 * SIDE,) * 2)
        ImageDraw.Draw(image).line(line.ravel().tolist(), 255, int(rng.integers(2, 6)))
        images.append(np.asarray(image.reduce(2)))
    return np.array(images), labels


def blobs(rng, count):
    """Each of five classes is four clusters in 16 columns, and they overlap a little."""
    clusters = rng.integers(20, size=count)
    return rng.normal(size=(20, 16))[clusters] + rng.normal(size=(count, 16)), clusters % 5


def _race(split, model, rivals, leeway):
    """A rival takes flat float32 rows. We may err more often than it by the share `leeway`."""
    train, labels, test, truth = split
    rows, queries = (part.reshape(len(part), -1).astype(np.float32) for part in (train, test))

    def check(ours, theirs):
        errors = np.sum(ours != truth), np.sum(theirs != truth)
        assert errors[0] <= errors[1] + leeway * len(truth), errors
        return "{} errors against {}".format(*errors)

    def run(rival):
        return rival(rows, labels).predict(queries)

    peers = {name: partial(run, rival) for name, rival in rivals.items()}
    return Trial(
        " x ".join(f"{it:,}" for it in train.shape),
        lambda: model.fit(train, labels).predict(test),
        peers,
        check,
    )


def image_classifier(size, rng):
    grid = {"n_neighbors": [1, 3, 5, 9], "weights": ["uniform", "distance"]}
    rivals = {"SVC": SVC().fit, "grid-searched kNN": GridSearchCV(KNeighborsClassifier(), grid).fit}
    return _race(_split(size, 800, 6000, partial(scribbles, rng)), nearkin.ImageClassifier(), rivals, 0)


def _nearest_centre(each, rows, labels):
    classes = np.unique(labels)
    centres = [KMeans(each, random_state=0).fit(rows[labels == it]).cluster_centers_ for it in classes]
    return KNeighborsClassifier(1).fit(np.vstack(centres), np.repeat(classes, each))


def prototypes(size, rng, draw, large):
    """On few rows of round clusters both end as k-means, whose seeds move the errors by 2 points."""
    split, each = _split(size, 600, large, partial(draw, rng)), 4 if size == "small" else 20
    leeway = 0.05 if size == "small" and draw is blobs else 0.01
    model = nearkin.PrototypeClassifier(each * len(np.unique(split[1])))
    return _race(split, model, {"k-means and 1-NN": partial(_nearest_centre, each)}, leeway)


def condensed(size, rng):
    from imblearn.under_sampling import CondensedNearestNeighbour

    def rival(rows, labels):
        kept = CondensedNearestNeighbour(sampling_strategy="all", random_state=0).fit_resample(rows, labels)
        return KNeighborsClassifier(1).fit(*kept)

    model = nearkin.PrototypeClassifier(method="condensed")
    return _race(_split(size, 200, 2000, partial(blobs, rng)), model, {"imbalanced-learn": rival}, 0.1)


JOBS = {
    "ImageClassifier": image_classifier,
    "PrototypeClassifier, numbers": partial(prototypes, draw=blobs, large=50_000),
    "PrototypeClassifier, images": partial(prototypes, draw=scribbles, large=10_000),
    "PrototypeClassifier, condensed": condensed,
}
