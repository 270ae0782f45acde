import subprocess
import sys
from collections import Counter

import pandas as pd
import pytest

from nearkin import read
from nearkin.io.formats.separators import parse_separator
from nearkin.workflows import loading

# File: rows, features, target, the largest class and its size, missing cells.
WILD = {
    "winequality-red.csv": (1599, 11, "quality", (5, 681), 0),
    "winequality-red-decimal-comma.csv": (1599, 11, "quality", (5, 681), 0),
    "breast-cancer-wisconsin.data": (699, 9, "column 11", (2, 458), 16),
    "ecoli.data": (336, 7, "column 9", ("cp", 143), 0),
    "iris_training.txt": (120, 4, "column 5", ("Iris-setosa", 40), 0),
    "iris_test.txt": (30, 4, "column 5", ("Iris-setosa", 10), 0),
    "watermelon_bom.csv": (17, 2, "column 4", (0, 9), 0),
    "watermelon_gbk.csv": (17, 8, "好瓜", ("否", 9), 0),
    "kaggle_breast_cancer.csv": (569, 30, "diagnosis", ("B", 357), 0),
    "KNNAlgorithmDataset.csv": (569, 30, "diagnosis", ("B", 357), 31),
    "Raisin_Dataset.xlsx": (900, 7, "Class", ("Kecimen", 450), 0),
    "hypothyroid.arff": (3772, 29, "Class", ("negative", 3481), 6064),
    "heart_scale": (270, 13, "target", (-1, 150), 0),
    "validationsample.csv": (27, 784, "label", None, 0),
}
TEXT_FEATURES = {"watermelon_gbk.csv": 6, "hypothyroid.arff": 22}


@pytest.mark.parametrize("name", WILD)
def test_files_from_the_wild(data_folder, name):
    rows, features, target, largest, missing = WILD[name]
    data = read(data_folder / "wild" / name, ignore=[1] if "wisconsin" in name else [])
    assert (data.X.shape, data.target, data.task) == ((rows, features), target, "classification")
    assert largest in (None, Counter(data.y).most_common(1)[0])
    assert sum(data.X.null_count().row(0)) == missing
    assert sum(not dtype.is_numeric() for dtype in data.X.dtypes) == TEXT_FEATURES.get(name, 0)


@pytest.mark.parametrize(
    "name",
    [f"wild/{name}" for name in WILD if name.endswith((".csv", ".data", ".txt"))]
    + ["tables/titanic.csv", "tables/penguins.csv", "tables/credit_g.csv"],
)
def test_a_frame_of_text_gets_the_types_of_its_file(data_folder, name):
    data = read(data_folder / name)
    separator = parse_separator(data.layout["separator"]).replace(" ", r"\s+")
    header, encoding = 0 if data.schema.named else None, data.layout["encoding"]
    frame = pd.read_csv(data_folder / name, dtype=str, sep=separator, header=header, encoding=encoding)
    of_file, of_frame = (
        [(column.kind, column.role) for column in it.schema.columns if column.role != "ignored"]
        for it in (data, loading.read(frame))
    )
    assert of_frame == of_file


def test_copies_of_one_table_hold_the_same_values(data_folder):
    def values(name):
        return read(data_folder / "wild" / name).X

    assert values("winequality-red.csv").equals(values("winequality-red-decimal-comma.csv"))
    whole, gappy = values("kaggle_breast_cancer.csv"), values("KNNAlgorithmDataset.csv")
    assert all((left == right).all() for left, right in zip(whole, gappy, strict=True))
    assert values("iris_training.txt").row(0) == (5.4, 3.7, 1.5, 0.2)


def test_namibia_is_not_missing(data_folder):
    data = read(data_folder / "tables/cities.csv.gz", target="countrycode")
    assert (len(data), (data.y == "NA").sum()) == (170391, 80)


def test_reading_loads_neither_scikit_learn_nor_numba(save):
    code = "import sys, nearkin; nearkin.read(sys.argv[1]); print({'sklearn', 'numba'} & set(sys.modules))"
    run = subprocess.run([sys.executable, "-c", code, save("1.5,a\n2.5,b\n")], capture_output=True, text=True)
    assert run.stdout == "set()\n"
