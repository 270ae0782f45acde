import pytest

from nearkin import DataError

TABLE = "Id,size,Diagnosis,weight\n" + "".join(
    f"{7 * at},{at % 4},{'BM'[at % 2]},{at}.5\n" for at in range(12)
)


def test_the_guesses_are_reported(load):
    data = load(TABLE)
    assert (data.target, data.task, data.X.columns) == ("Diagnosis", "classification", ["size", "weight"])
    assert data.aside.columns == ["Id"]
    assert "'Diagnosis' is taken as the target" in data.notes[0]
    assert "'Id' is kept out of the distance" in data.notes[1]


@pytest.mark.parametrize("target", ["weight", "WEIGHT", 4, "4"])
def test_a_target_is_a_name_or_a_position_from_one(load, target):
    data = load(TABLE, target=target)
    assert (data.target, data.task) == ("weight", "regression")


def test_options_override_the_roles(load):
    assert load(TABLE, keep="id", ignore="size,4").X.columns == ["Id"]
    assert load(TABLE, target="size", task="regression").task == "regression"
    assert load(TABLE, target="weight", task="classification").y[0] == "0.5"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "colour"}, "'colour' is not a column.*1 to 4.*'size'"),
        ({"target": 0}, "not a column"),
        ({"ignore": "x"}, "--ignore 'x'"),
        ({"target": 2, "ignore": 2}, "both the target and ignored"),
        ({"ignore": [1, 2, 4]}, "no column is left"),
        ({"task": "regression"}, "regression needs numbers"),
        ({"task": "ranking"}, "--task must be"),
        ({"format": "xml"}, "--format 'xml'"),
        ({"encoding": "hex"}, "no encoding"),
        ({"separator": "::"}, "one character"),
        ({"labels": "labels.txt"}, "--labels goes with"),
    ],
)
def test_wrong_options_are_explained(load, options, message):
    with pytest.raises(DataError, match=message):
        load(TABLE, **options)


def test_rows_without_a_target_are_left_out_and_counted(load):
    data = load("x,y\n1.5,a\n2.5,\n3.5,b\n")
    assert (data.X["x"].to_list(), data.places[1]) == ([1.5, 3.5], "line 4")
    assert "no target are left out: 1, the first at line 3" in data.notes[-1]


def test_an_empty_last_column_does_not_make_a_feature_the_target(load):
    with pytest.raises(DataError, match="the target 'y' is empty"):
        load("a,b,y\n1.5,2,\n2.5,3,\n")


def test_the_only_feature_is_never_an_id(load):
    assert load("".join(f"{at},{'ab'[at > 5]}\n" for at in range(12))).X.width == 1


def test_an_ignored_column_may_hold_anything(load):
    assert load("a,b,y\n1.5,1.5,u\n2.5,2.5,v\nx,3.5,u\n", ignore="a").aside["a"].to_list() == [
        "1.5",
        "2.5",
        "x",
    ]
