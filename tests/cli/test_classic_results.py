import zipfile

import pytest


@pytest.mark.parametrize(("tested", "errors"), [(100, 5), (500, 34)])
def test_dating(evaluate, data_folder, tested, errors):
    result = evaluate(
        data_folder / "book/datingTestSet.txt", "--test-first", tested, "-k", 3, "--scale", "minmax"
    )
    assert (result["errors"], result["n_test"], result["n_train"]) == (errors, tested, 1000 - tested)


@pytest.mark.parametrize("unpacked", [False, True])
def test_text_bitmaps(evaluate, data_folder, tmp_path, unpacked):
    root = data_folder / "book/digits.zip"
    if unpacked:
        with zipfile.ZipFile(root) as archive:
            archive.extractall(root := tmp_path)
    result = evaluate(root / "trainingDigits", "--test", root / "testDigits", "-k", 3)
    assert (result["errors"], result["n_test"]) == (10, 946)


@pytest.mark.parametrize(
    ("options", "errors"),
    [("--metric manhattan --max-train 5000 --max-test 200 --no-shuffle", 17), ("", 309)],
    ids=["part", "whole"],
)
def test_mnist(evaluate, data_folder, options, errors):
    train, test = (data_folder / f"mnist/{part}-images-idx3-ubyte.gz" for part in ("train", "t10k"))
    assert evaluate(train, "--test", test, "-k", 1, *options.split())["errors"] == errors
