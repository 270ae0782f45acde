import numpy as np
import pytest


@pytest.mark.parametrize("command", [("evaluate",), ("evaluate", "--plain"), ("fit", "-o", "model")])
def test_a_wild_target_is_named_once_by_its_line(run, files, command):
    sizes = np.random.default_rng(0).random(60).round(3)
    prices = np.where(np.arange(60) == 40, 99_999, sizes + np.roll(sizes, 1))
    files(flats="size,price\n" + "".join(map("{},{}\n".format, sizes, prices)))
    outcome = run(command[0], "flats.csv", *command[1:])
    assert outcome.exit_code == 0
    assert outcome.output.count("Far from all other targets") == 1
    assert "99999 in line 42" in outcome.output


def test_an_added_wild_target_is_named_by_its_line(run, files):
    rows = np.random.default_rng(0).random((60, 2)).round(3)
    files(
        flats="size,price\n" + "".join(map("{},{}\n".format, *rows.T)),
        more="size,price\n0.5,0.4\n0.6,99999\n",
    )
    run("fit", "flats.csv", "-o", "model")
    output = run("update", "model", "more.csv").output
    assert output.count("Far from all other targets") == 1
    assert "99999 in line 3" in output
