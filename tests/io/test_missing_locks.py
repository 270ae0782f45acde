"""Outputs on a file system that has no locks, as some network mounts."""

import contextvars
import errno

import pytest

from nearkin.io.output import locked, replacing

fcntl = pytest.importorskip("fcntl")


@pytest.fixture(autouse=True, params=[errno.ENOSYS, errno.ENOLCK])
def no_locks(request, monkeypatch):
    def flock(*_):
        raise OSError(request.param, "no locks")

    monkeypatch.setattr(fcntl, "flock", flock)


def test_an_output_is_written(tmp_path):
    with replacing(tmp_path / "out.csv") as file:
        file.write(b"whole")
    assert [(it.name, it.read_bytes()) for it in tmp_path.iterdir()] == [("out.csv", b"whole")]


def test_a_writer_never_publishes_the_draft_of_another(tmp_path):
    first, second = replacing(tmp_path / "out.csv"), replacing(tmp_path / "out.csv")
    process = contextvars.copy_context()  # which does not share the second writer's record of locks
    process.run(first.__enter__).write(b"first")
    with second as file:
        file.write(b"second")
        with pytest.raises(FileNotFoundError):
            process.run(first.__exit__, None, None, None)
        assert not (tmp_path / "out.csv").exists()
    assert (tmp_path / "out.csv").read_bytes() == b"second"


def test_a_change_that_needs_the_lock_is_refused(tmp_path):
    with pytest.raises(ValueError, match="without locks"), locked(tmp_path / "model"):
        pass
    assert not list(tmp_path.iterdir())
