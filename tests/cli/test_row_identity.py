"""A guess never decides which stored row `update` overwrites or deletes."""

import json
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nearkin import Model
from nearkin.persistence import load_predictor, save_predictor
from nearkin.persistence.migrations import _origin_1


def table(seed, rows=40):
    a, b = np.random.default_rng(seed).normal(size=(2, rows)).round(5)
    return pd.DataFrame({"a": a, "b": b, "label": np.where(a + b > 0, "yes", "no")})


def rows_of(frame):
    return Counter(frame.dropna()[["a", "b", "label"]].itertuples(index=False, name=None))


def stored_rows():
    predictor = Model.load("model").predictor
    return Counter(zip(*predictor.training_rows.T.tolist(), predictor.targets.y().tolist(), strict=True))


def with_id(frame, name, ids):
    return pd.concat([pd.Series(list(ids), frame.index, name=name), frame], axis=1)


@pytest.fixture
def fit(ok, files):
    def result(frame, *options, index=False):
        frame.to_csv("train.csv", index=index)
        return json.loads(ok("fit", "train.csv", "-o", "model", "--plain", "-k", 1, "--json", *options))

    return result


@pytest.fixture
def update(run):
    """Gives None, or the message of a refusal, which must have changed nothing."""

    def result(rows, *options, index=False, **keywords):
        if isinstance(rows, pd.DataFrame):
            rows.to_csv(rows := "rows.csv", index=index)
        before = Path("model").read_bytes()
        outcome = run("update", "model", rows, *options, **keywords)
        if not outcome.exit_code:
            return None
        assert Path("model").read_bytes() == before
        return " ".join(outcome.stderr.split())

    return result


def write_as_r(frame, path):
    frame.set_axis([str(n + 1) for n in frame.index]).to_csv(path, quoting=2)


WRITERS = {
    "pandas.csv": pd.DataFrame.to_csv,
    "reset.csv": lambda frame, path: frame.reset_index().to_csv(path, index=False),
    "r.csv": write_as_r,
    "pandas.parquet": lambda frame, path: frame.to_parquet(path, index=True),
}
DISORDERS = {
    "sorted": lambda frame: frame.sort_values("a"),
    "gap": lambda frame: frame.drop(7),
    "no target": lambda frame: frame.assign(label=frame.label.mask(frame.index == 3)),
}


@pytest.mark.parametrize("disorder", DISORDERS)
@pytest.mark.parametrize("name", WRITERS)
def test_a_saved_index_replaces_and_removes_no_other_row(ok, files, update, name, disorder):
    if name.endswith("parquet"):
        pytest.importorskip("pyarrow")
    old, new = table(0), DISORDERS[disorder](table(1))
    WRITERS[name](old, name)
    ok("fit", name, "-o", "model", "--plain")
    WRITERS[name](new, name)
    assert update(name) is None
    assert stored_rows() == rows_of(old) + rows_of(new)
    WRITERS[name](old[20:25].reset_index(drop=True), name)
    assert update(name, "--remove") is None
    assert stored_rows() == rows_of(old) + rows_of(new) - rows_of(old[20:25])


def test_an_index_identifies_rows_once_it_is_named(fit, update):
    fit(table(0), index=True)
    grown = pd.concat([table(0), table(1, 5)], ignore_index=True)
    assert "--id 'column 1'" in update(grown, index=True)
    assert update(table(2, 3), "--id", 1, index=True) is None
    assert stored_rows() == rows_of(table(0)[3:]) + rows_of(table(2, 3))


def test_listing_one_row_of_an_indexed_table_removes_none_of_its_duplicates(fit, update):
    fit(pd.concat([table(0), table(0)[:1]], ignore_index=True), index=True)
    assert "unclear which to remove" in update(table(0)[:1], "--remove", index=True)


GUESSES = {
    "id": range(1, 41),
    "No": range(1, 41),
    "customer_id": [f"C{n * 7}" for n in range(40)],
    "name": [f"Ann Lee{n}" for n in range(40)],
}


@pytest.mark.parametrize("name", GUESSES)
def test_a_guessed_id_must_be_borne_out_by_the_values(fit, update, name):
    old = with_id(table(0), name, GUESSES[name])
    others = with_id(table(1), name, GUESSES[name]).iloc[[9, 4]]
    fit(old)
    message = update(others)
    assert f"--id {name}" in message
    assert "--add" in message
    assert f"--id {name}" in update(others, "--remove")
    assert update(others, "--add") is None
    assert update(others[:1], "--remove") is None
    assert update(old[:2], "--id", name) is None
    assert stored_rows() == rows_of(old) + rows_of(others[1:])


def test_a_named_id_that_starts_again_needs_confirming(fit, update):
    fit(with_id(table(0), "id", range(1, 41)), "--id", "id")
    assert "may only count" in update(with_id(table(1, 9), "id", range(1, 10)))
    assert update(with_id(table(1, 9), "id", range(1, 10)), "--id", "id") is None


def test_leading_zeros_are_overlooked_only_with_equal_values_or_consent(fit, update):
    fit(with_id(table(0), "loan", (f"{n:03}" for n in range(40))), "--id", "loan")
    other = with_id(table(1, 1), "loan", [7])
    assert "--id loan" in update(other)
    assert "--id loan" in update(other[["loan"]], "--remove")
    assert update(with_id(table(0)[8:9], "loan", [8]), "--remove") is None
    assert update(other, "--id", "loan") is None
    assert stored_rows() == rows_of(table(0).drop([7, 8])) + rows_of(other)


def test_ids_named_together_are_one_key(fit, update):
    old = with_id(table(0), "receipt", range(40)).assign(shop="north")
    fit(old, "--id", "shop,receipt")
    new = with_id(table(1, 2), "receipt", [0, 1]).assign(shop=["south", "north"])
    assert update(new) is None
    assert stored_rows() == rows_of(old.drop(1)) + rows_of(new)


@pytest.mark.parametrize("options", [[], ["--id", "id"]], ids=["guessed", "named"])
@pytest.mark.parametrize("form", ["{}", "p{}", "AB {}"])
def test_a_column_headed_by_the_ids_name_lists_rows_to_remove(ok, fit, update, form, options):
    old = with_id(table(0), "id", map(form.format, range(1, 41)))
    fit(old, *options)
    old[["id"]][4:7].to_csv("gone.csv", index=False)
    result = json.loads(ok("update", "model", "gone.csv", "--remove", "--json"))
    assert (result["removed"], result["not_found"]) == (3, 0)
    assert update("-", "--remove", input=f"ID\n{form.format(1)}\n") is None
    assert stored_rows() == rows_of(old.drop([0, 4, 5, 6]))


def test_a_list_of_row_numbers_removes_nothing_unasked(fit, update):
    fit(old := with_id(table(0), "No", range(1, 41)))
    assert "--id No" in update(old[["No"]][4:7], "--remove")
    assert "--id No" in update("-", "--remove", input="5\n6\n")


@pytest.mark.parametrize("named", [True, False])
def test_a_file_that_does_not_list_its_named_ids(fit, update, named):
    """As release 0.1.0 wrote them."""
    fit(with_id(table(0), "loan", range(1, 41)), *["--id", "loan"] * named)
    estimator, origin = load_predictor("model")
    del origin["named_ids"]
    save_predictor(estimator, _origin_1(origin), "model")
    assert (update(with_id(table(1, 2), "loan", [5, 3])) is None) == named


# How a file names its rows: the column, and whether fit is told of it.
STYLES = {"none": (None, False), "index": ("", False), "counter": ("id", False), "guessed": ("id", False)}
STYLES |= {"named": ("loan", True), "named index": ("", True)}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("style", STYLES)
def test_the_model_holds_the_rows_of_a_plain_list(fit, update, style, seed):
    """Each row has a lasting identity, which the file shows as an id, or hides behind row numbers."""
    chance, (column, named) = random.Random(f"{style} {seed}"), STYLES[style]
    renumbered, fresh = style in ("index", "counter"), iter(table(seed, 500).itertuples(index=False))
    identities = iter(chance.sample(range(1000), 200))

    def as_file(rows):
        frame = pd.DataFrame(list(rows.values()))
        if column is not None:
            ids = sorted(chance.sample(range(len(rows) + chance.choice([0, 3])), len(rows)))
            frame = with_id(frame, column, ids if renumbered else rows)
        return frame.sample(frac=1, random_state=seed) if chance.random() < 0.5 else frame

    expected = {next(identities): next(fresh) for _ in range(30)}
    fit(as_file(expected), *["--id", 1] * named)
    for _ in range(8):
        action = chance.choice(["add", "force", "correct", "remove"])
        listed = {key: expected[key] for key in chance.sample(sorted(expected), chance.randint(1, 3))}
        new = {next(identities): next(fresh) for _ in range(chance.randint(1, 6))}
        if action == "remove":
            refusal = update(as_file(listed), "--remove")
            after = {key: row for key, row in expected.items() if key not in listed}
        elif action == "correct" and (named or style == "guessed"):
            new |= {key: next(fresh) for key in listed}
            if not named:
                assert "--id id" in update(as_file(new))
            refusal, after = update(as_file(new), *["--id", "id"] * (not named)), expected | new
        else:
            refusal, after = update(as_file(new), *["--add"] * (action == "force")), expected | new
        assert refusal is None or (style == "counter" and action != "force"), refusal
        expected = expected if refusal else after
        assert stored_rows() == Counter(map(tuple, expected.values()))
