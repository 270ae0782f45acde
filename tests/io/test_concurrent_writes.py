"""Writers of one output wait for each other, and leave no draft behind."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

import nearkin
from nearkin.cli.app import app
from nearkin.io.output import drafting, locked, replacing

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and links")

WRITER = """
import sys
from nearkin.io.output import replacing
with replacing(sys.argv[1]) as file:
    file.write(b"private")
    file.flush()
    print(flush=True)
    sys.stdin.read()
"""


def write(path, content=b"new"):
    with replacing(path) as file:
        file.write(content)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def start_writer(path):
    process = subprocess.Popen(
        [sys.executable, "-c", WRITER, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    process.stdout.readline()
    return process


def test_no_change_made_under_the_lock_is_lost(tmp_path):
    write(counter := tmp_path / "counter", b"0")

    def increment(_):
        with locked(counter):
            write(counter, b"%d" % (int(counter.read_bytes()) + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment, range(40)))
    assert counter.read_bytes() == b"40"


@posix_only
@pytest.mark.parametrize("name", ["model", "link"])
@pytest.mark.parametrize("writer", ["fit", "save"])
def test_every_writer_of_a_model_waits_even_for_a_new_file(tmp_path, monkeypatch, writer, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.csv").write_text("x,label\n1.5,a\n2.5,b\n3.5,a\n")
    (tmp_path / "link").symlink_to("model")
    estimator = nearkin.KNeighborsClassifier(1).fit([[0], [1], [2]], [0, 1, 0])
    actions = {
        "fit": lambda path: CliRunner().invoke(app, ["fit", "rows.csv", "--plain", "-k", "1", "-o", path]),
        "save": lambda path: nearkin.save(estimator, path),
    }
    actions[writer]("warm-up")
    with locked("model"):
        (waiting := threading.Thread(target=actions[writer], args=[name])).start()
        waiting.join(0.3)
        assert not (tmp_path / "model").exists()
        nearkin.save(nearkin.KNeighborsClassifier(1).fit([[0], [1]], [0, 1]), "model")
    waiting.join()
    assert nearkin.load("model").n_samples_fit_ == 3
    assert names(tmp_path) == ["link", "model", "rows.csv", "warm-up"]


@posix_only
@pytest.mark.parametrize("stop", ["SIGKILL", "SIGHUP"])
def test_the_draft_of_a_killed_writer_goes_with_the_next_write(tmp_path, stop):
    with start_writer(tmp_path / "out") as process:
        process.send_signal(signal.Signals[stop])
        process.wait()
    assert [path.read_bytes() for path in tmp_path.glob(".*.part")] == [b"private"]
    write(tmp_path / "out")
    assert names(tmp_path) == ["out"]


@posix_only
def test_a_live_draft_is_left_alone(tmp_path):
    long = "x" * 60
    with start_writer(tmp_path / f"{long}1") as process:
        write(tmp_path / f"{long}2")
        (waiting := threading.Thread(target=write, args=[tmp_path / f"{long}1"])).start()
        waiting.join(0.2)
        assert [path.read_bytes() for path in tmp_path.glob(".*.part")] == [b"private"]
    waiting.join()
    assert (process.returncode, (tmp_path / f"{long}1").read_bytes()) == (0, b"new")
    assert names(tmp_path) == [f"{long}1", f"{long}2"]


@posix_only
def test_draft_folders_and_those_of_the_first_release_go_too(tmp_path):
    with drafting(tmp_path / "out[1]") as draft:
        pass
    for folder in (draft, tmp_path / ".out[1].k3_x9abc.part"):
        (folder / "new").mkdir(parents=True)
    (tmp_path / ".out[1].0123abcd.part").touch()
    (tmp_path / ".out1.0123abcd.part").touch()
    write(tmp_path / "out[1]")
    assert names(tmp_path) == [".out1.0123abcd.part", "out[1]"]


def test_an_error_names_the_output(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        write(tmp_path / "absent" / "out")
    assert caught.value.filename == str(tmp_path / "absent" / "out")
