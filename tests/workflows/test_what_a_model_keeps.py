"""A model stays usable after removals, and holds one name for each row."""

import numpy as np
import pandas as pd
import pytest

import nearkin

ROWS = np.random.default_rng(0).normal(size=(60, 2))
TABLE = pd.DataFrame({"loan": [f"L{at}" for at in range(60)], "a": ROWS[:, 0], "b": ROWS[:, 1]}).assign(
    label=["yes", "no"] * 30
)


@pytest.mark.filterwarnings("ignore::nearkin.ChangedInputWarning")
def test_a_chosen_k_is_lowered_to_the_rows_left(tmp_path):
    model = nearkin.fit(TABLE.assign(label=ROWS.sum(axis=1) > 0), id="loan", metric="seuclidean")
    assert model.summary()["settings"]["k"] > 2
    model.update(TABLE[2:][["loan"]], remove=True).save(tmp_path / "model")
    assert len(nearkin.Model.load(tmp_path / "model").predict(TABLE)) == len(TABLE)


@pytest.mark.parametrize("options", [{"plain": True}, {"k": 5}])
def test_fewer_rows_than_a_fixed_k_are_refused(options):
    model = nearkin.fit(TABLE, id="loan", **options)
    with pytest.raises(ValueError, match="only 4 rows would be left"):
        model.update(TABLE[4:][["loan"]], remove=True)
    assert model.n_train == len(TABLE)
    assert model.update(TABLE[5:][["loan"]], remove=True).n_train == 5


def test_an_index_is_not_kept_beside_a_named_id(tmp_path):
    frame = TABLE.set_axis([f"person{at}@example.org" for at in range(60)])
    model = nearkin.fit(frame[:50], id="loan", plain=True).update(frame[50:])
    model.save(tmp_path / "model")
    assert b"example.org" not in (tmp_path / "model").read_bytes()
    assert "L55" in str(model.explain(frame[55:56]))


@pytest.mark.parametrize("as_index", [False, True])
def test_removing_one_person_takes_no_other_with_equal_values(as_index):
    emails = [f"person{at}@example.org" for at in range(60)]
    people = pd.DataFrame({"rooms": [1, 2, 3] * 19 + [7, 8, 9], "email": emails, "label": ["yes", "no"] * 30})
    people = people.set_index("email") if as_index else people
    model = nearkin.fit(people, plain=True)
    with pytest.raises(ValueError, match=r"unclear which to remove\. A fit with id="):
        model.update(people[5:6], remove=True)
    assert model.update(people[59:], remove=True).n_train == 59


def test_the_spelling_of_a_removed_class_leaves_the_file(tmp_path):
    TABLE.assign(label=[777777.0] + [1.0, 2.0] * 29 + [1.0]).to_csv(tmp_path / "train.csv", index=False)
    model = nearkin.fit(tmp_path / "train.csv", id="loan", task="classification", plain=True)
    model.update({"loan": "L0"}, remove=True).save(tmp_path / "model")
    assert b'"777777' not in (tmp_path / "model").read_bytes()
    assert nearkin.Model.load(tmp_path / "model").schema.target.written_as == {"1": "1.0", "2": "2.0"}
