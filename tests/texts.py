"""Small made-up tables with free text and vectors."""

import numpy as np
import pandas as pd

_TOPICS = {
    "card": ["card", "pin", "chip", "contactless"],
    "delivery": ["parcel", "courier", "late", "package"],
    "refund": ["refund", "money", "returned", "repay"],
}
_FILLERS = ["my", "the", "is", "please", "help", "with", "today", "again", "why", "still", "about", "was"]


def tickets(rows: int, seed: int = 0) -> pd.DataFrame:
    """Each text has two words of its topic among others. The age tells nothing."""
    random = np.random.default_rng(seed)
    topics = np.resize(list(_TOPICS), rows)
    words = ([*random.choice(_TOPICS[topic], 2), *random.choice(_FILLERS, 4)] for topic in topics)
    texts = [" ".join(random.permutation(some)) for some in words]
    return pd.DataFrame({"text": texts, "age": random.integers(18, 80, rows), "topic": topics})


def random_words(rows: int, seed: int = 0) -> list[str]:
    words = ["".join(word) for word in np.random.default_rng(0).choice(list("abcdefghijklmnop"), (300, 6))]
    return [" ".join(some) for some in np.random.default_rng(seed).choice(words, (rows, 8))]


def embeddings(rows: int, width: int = 80) -> tuple[np.ndarray, np.ndarray]:
    """Vectors of unit length around three centres, and their classes."""
    random, classes = np.random.default_rng(0), np.arange(rows) % 3
    vectors = 0.6 * random.normal(size=(3, width))[classes] + random.normal(size=(rows, width))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True), classes
