"""Small inputs that kNN tools get wrong, as they are and padded so that they reach the fast paths."""

import itertools
import multiprocessing
import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearkin import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors, RadiusNeighborsRegressor
from nearkin.runtime.threads import allowed_cores


class Padding:
    """Adds far rows and columns of zeros."""

    def __init__(self, rows, columns):
        self.rows, self.columns = rows, columns

    def queries(self, values):
        values = np.reshape(values, (len(values), -1))
        return np.pad(values, ((0, 0), (0, self.columns)))

    def train(self, values):
        values = self.queries(values)
        far = np.random.default_rng(0).integers(400, 900, (self.rows, values.shape[1]))
        return np.concatenate([values, (values[0] + far).astype(values.dtype)])

    def fit(self, model, values, targets):
        return model.fit(self.train(values), np.pad(targets, (0, self.rows), "edge"))


@pytest.fixture(params=[(0, 0), (3000, 1), (3000, 40)], ids=["small", "long", "wide"])
def pad(request):
    return Padding(*request.param)


def test_the_textbook_example(pad):
    model = pad.fit(KNeighborsClassifier(3), [[1, 1.1], [1, 1], [0, 0], [0, 0.1]], list("AABB"))
    assert model.predict(pad.queries([[10, 0]])) == ["A"]


def test_large_offsets_do_not_cancel(pad):
    model = NearestNeighbors(n_neighbors=3).fit(pad.train(np.float32([40003, 40001, 39998])))
    distances, rows = model.kneighbors(pad.queries(np.float32([40000])))
    assert (distances.tolist(), rows.tolist()) == ([[1, 2, 3]], [[1, 2, 0]])


def test_tied_rows_share_the_vote_in_any_row_order(pad):
    for labels in ["AABBB", "BBBAA", "BABAB"]:
        model = pad.fit(KNeighborsClassifier(2), [1] * 5, list(labels))
        assert_allclose(model.predict_proba(pad.queries([1])), [[0.4, 0.6]])


def test_ties_hold_in_any_column_order(pad):
    for order in itertools.permutations(range(3)):
        model = pad.fit(
            KNeighborsClassifier(1), np.array([[0.1, 0.2, 0.5], [0.5, 0.2, 0.1]])[:, order], ["A", "B"]
        )
        assert_array_equal(model.predict_proba(pad.queries([[0, 0, 0]])), [[0.5, 0.5]])


def test_tied_neighbours_come_in_row_order(pad):
    model = NearestNeighbors().fit(pad.train([[3, 4], [-4, 3], [5, 0], [0, -5]]))
    for k in (2, 3):
        assert_array_equal(model.kneighbors(pad.queries([[0, 0]]), k, return_distance=False), [range(k)])


def test_thousands_of_tied_rows_all_vote(pad):
    model = pad.fit(KNeighborsRegressor(3), [0] * 5000, np.repeat([0, 10], 2500))
    assert_allclose(model.predict(pad.queries([0])), [5])


@pytest.mark.parametrize(("tie_break", "winner"), [("nearest", "z"), ("lowest", "a")])
def test_tied_votes(pad, tie_break, winner):
    model = pad.fit(KNeighborsClassifier(2, tie_break=tie_break), [-1, 2], ["z", "a"])
    assert model.predict(pad.queries([0])) == [winner]
    assert model.predict(pad.queries([0.5])) == ["a"]


@pytest.mark.parametrize("model", [KNeighborsRegressor(3), RadiusNeighborsRegressor(5)])
@pytest.mark.parametrize("weights", ["distance", lambda distances: 1 / distances])
def test_rows_at_zero_distance_take_the_whole_vote(pad, model, weights):
    pad.fit(model.set_params(weights=weights), [4, 4, 7], [10, 20, 100])
    with np.errstate(divide="ignore"):
        assert_array_equal(model.predict(pad.queries([4])), [15])


def test_a_row_is_left_out_by_its_index(pad):
    distances, rows = NearestNeighbors().fit(pad.train([5, 5, 5, 9])).kneighbors(None, 1)
    assert (rows[:4, 0].tolist(), distances[:4, 0].tolist()) == ([1, 0, 0, 0], [0, 0, 0, 4])


@pytest.mark.parametrize("count", [255, 256, 257])
def test_edge_sizes(count):
    rows = np.arange(count)[:, None]
    for k in (3, 64, 65, count):
        model = KNeighborsRegressor(k).fit(rows, rows[:, 0])
        assert_array_equal(model.kneighbors(rows)[1][100, :3], [100, 99, 101])
        assert_allclose(model.predict([[100]]), 100 if k < count else (count - 1) / 2)


def test_wrong_sizes_are_errors_that_give_the_numbers():
    model = KNeighborsClassifier(7).fit(np.eye(4), [0, 1, 0, 1])
    for ask in (model.predict, model.kneighbors):
        with pytest.raises(ValueError, match=r"7.*4"):
            ask(np.eye(4))
        with pytest.raises(ValueError, match=r"3 features.*4 features"):
            ask(np.eye(3))
    with pytest.raises(ValueError, match="left out"):
        model.set_params(n_neighbors=4).predict(None)
    with pytest.raises(ValueError, match="0 sample"):
        model.fit(np.empty((0, 4)), np.empty(0))
    with pytest.raises(ValueError, match=r"4, 3"):
        model.fit(np.eye(4), np.arange(3))
    with pytest.raises(ValueError, match=r"5.*sample weight.*2"):
        KNeighborsClassifier().fit(np.eye(8), [0, 1] * 4, np.full(8, 0.25))


@pytest.mark.parametrize("scale", ["none", "minmax", "standard"])
def test_nan_is_named_by_its_row_and_column(scale):
    rows = np.arange(900.0)[:, None] * [1, 2]
    model = KNeighborsRegressor(scale=scale).fit(rows, rows[:, 0])
    rows[700, 1] = np.nan
    with pytest.raises(ValueError, match=r"NaN.*700"):
        model.predict(rows)
    with pytest.raises(ValueError, match=r"NaN.*700"):
        model.fit(rows, rows[:, 0])
    assert model.predict(rows[10:11]) == pytest.approx([10])  # the earlier fit stands


def test_options_reach_every_path():
    model = NearestNeighbors(metric="mahalanobis", metric_params={"V": np.diag([100.0, 1])})
    distances, rows = model.fit([[10, 0], [0, 2]]).kneighbors([[0, 0]], 2)
    assert_allclose(distances, [[1, 2]])
    assert_array_equal(rows, [[0, 1]])
    for scale, label in [("none", "A"), ("minmax", "B")]:
        model = KNeighborsClassifier(1, scale=scale).fit([[0, 0], [1, 100]], ["A", "B"])
        assert model.predict([[1, 30]]) == pickle.loads(pickle.dumps(model)).predict([[1, 30]]) == [label]


@pytest.mark.parametrize(
    "labels",
    [
        ["owl", "owl", "elk"],
        np.array(["owl", "owl", "elk"], object),
        [b"owl", b"owl", b"elk"],
        [True, True, False],
        np.int8([7, 7, -3]),
        [2.0, 2.0, 900.0],
    ],
)
def test_labels_keep_their_type(pad, labels):
    labels = np.asarray(labels)
    answer = pad.fit(KNeighborsClassifier(1, metric="manhattan"), [0, 1, 9], labels).predict(pad.queries([8]))
    assert (answer[0], answer.dtype) == (labels[2], labels.dtype)


@pytest.mark.parametrize(("dtype", "kind"), [("Int64", "i"), ("boolean", "b")])
def test_nullable_labels_keep_their_type(dtype, kind):
    model = KNeighborsClassifier(1).fit([[0], [9]], pd.Series([0, 1]).astype(dtype))
    assert model.predict([[8]]).dtype.kind == kind
    with pytest.raises(ValueError, match="NaN"):
        model.fit([[0], [9]], pd.Series([0, None]).astype(dtype))


def test_text_labels_mixed_with_others_are_refused():
    with pytest.raises(ValueError, match="mixes text"):
        KNeighborsClassifier(1).fit([[0], [9]], np.array(["owl", 7], object))


@pytest.mark.parametrize(
    "labels", [[None, "owl"], [np.nan, "owl"], pd.Series([pd.NA, "owl"], dtype="string"), [[1, None], [1, 2]]]
)
def test_a_missing_label_is_named_and_is_no_class(labels):
    with pytest.raises(ValueError, match="missing value, at row 0"):
        KNeighborsClassifier(1).fit([[0], [9]], labels)


def test_huge_integers_are_not_rounded_in_silence():
    stamps = np.array([2**60 + 3, 2**60 + 1])
    frame = pd.DataFrame({"stamp": stamps, "size": 0.5})
    for scale, rows in [("minmax", stamps[:, None]), ("none", frame), ("minmax", frame)]:
        with pytest.raises(ValueError, match=r"range -2\*\*53"):
            NearestNeighbors(scale=scale).fit(rows)
    wide = frame.assign(stamp=[2**60, 2**61], constant=2**60)
    assert NearestNeighbors(scale="minmax").fit(wide).kneighbors(wide[:1], 2)[0].tolist() == [[0, 1]]


def test_bad_radii_are_refused():
    model = RadiusNeighborsRegressor().fit([[0], [9]], [0, 9])
    with pytest.raises(ValueError, match=r"3 queries.*\(2,\)"):
        model.radius_neighbors([[0], [1], [2]], [1, 2])
    for radius in (None, -1):
        with pytest.raises(ValueError, match="from 0 up"):
            model.set_params(radius=radius).predict([[0]])


def test_single_queries_from_many_threads_follow_the_parameters():
    rows = np.random.default_rng(0).normal(size=(300, 2))
    model = KNeighborsClassifier().fit(rows, np.arange(300) % 7)
    for options in [{}, {"n_neighbors": 9}, {"weights": "linear"}, {"weights": None, "tie_break": "nearest"}]:
        expected = model.set_params(**options).predict(rows + 0.1)
        with ThreadPoolExecutor(4) as callers:
            assert_array_equal(np.concatenate([*callers.map(model.predict, rows[:, None] + 0.1)]), expected)
    model.predict(rows[:1])[0] = -1
    assert_array_equal(model.classes_, range(7))


def test_weights_that_leave_no_vote_are_refused():
    for weights, cause in [(np.negative, "negative"), (np.zeros_like, "zero weights")]:
        with pytest.raises(ValueError, match=cause):
            KNeighborsClassifier(2, weights=weights).fit([[0], [9]], [0, 1]).predict([[8]])


def test_scaling_is_not_learned_from_queries():
    model = KNeighborsRegressor(2, weights="distance", scale="minmax").fit([[0], [10]], [0, 10])
    assert model.predict([[4]])[0] == model.predict([[4], [1000]])[0] == pytest.approx(4)


def test_later_edits_to_the_input_change_nothing():
    rows, y, weights = np.arange(6.0)[:, None], np.arange(6.0), np.ones(6)
    model = KNeighborsRegressor(1).fit(rows, y, weights)
    rows[:], y[:], weights[:] = 0, 0, 0
    assert model.predict([[4]]) == [4]


def test_long_ties_take_little_memory():
    model = KNeighborsRegressor(2).fit(np.repeat([3, 8], 50_000)[:, None], np.repeat([0, 1], 50_000))
    assert_array_equal(model.kneighbors([[5]])[0], [[2, 2]])
    model.predict([[5.5]])  # compiles
    tracemalloc.start()
    answers = model.predict(np.full((200, 1), 5.5))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(answers, 0.5)
    assert peak < 100e6  # lists of all the ties would take 320 MB


def answers_right(model):
    queries = np.tile(np.arange(200) + 0.25, 5)[:, None]
    distances, rows = model.kneighbors(queries)
    return (
        (distances == 0.25).all()
        and (rows == queries - 0.25).all()
        and (model.predict(queries) == rows[:, 0]).all()
    )


@pytest.mark.filterwarnings("ignore:This process.*is multi-threaded")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_many_threads_and_then_a_fork():
    model = KNeighborsRegressor(1).fit(np.arange(200.0)[:, None], np.arange(200))
    before = threading.active_count()
    with ThreadPoolExecutor(64) as callers:
        assert all(callers.map(answers_right, [model] * 64))
    assert threading.active_count() <= before + allowed_cores()
    with multiprocessing.get_context("fork").Pool(1) as child:
        assert child.apply_async(answers_right, [model]).get(timeout=60)


def test_a_query_so_far_that_all_rows_tie_gets_their_even_vote():
    rows, labels, far = np.arange(4.0)[:, None], np.array([0, 1, 1, 1]), [[1e11], [-1e11]]
    sharp = {"n_neighbors": 3, "weights": "exponential", "bandwidth": 1e-3}
    probabilities = KNeighborsClassifier(**sharp).fit(rows, labels).predict_proba(far)
    assert_allclose(probabilities, [[0.25, 0.75]] * 2)
    assert_allclose(KNeighborsRegressor(**sharp).fit(rows, labels).predict(far), 0.75)
