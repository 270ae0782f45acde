import numpy as np

import nearkin


def test_a_date_that_python_cannot_hold_is_read(tmp_path):
    records = np.zeros(30, [("day", "M8[D]"), ("size", float), ("label", int)])
    records["day"], records["size"], records["label"] = np.arange(30) * 400, np.arange(30) % 7, [0, 1] * 15
    records["day"][0] = np.datetime64("-20000-01-01")
    np.save(tmp_path / "records.npy", records)
    assert nearkin.read(tmp_path / "records.npy").X["size"].to_list() == records["size"].tolist()
