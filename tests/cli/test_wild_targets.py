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
