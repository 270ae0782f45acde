import os
import stat
import subprocess

import pytest

from nearkin.io.output import check_output, replacing


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old").write_text("old")
    return tmp_path / "old"


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failure_leaves_the_old_file_and_no_other(old, failure):
    def write():
        with replacing(old) as file:
            file.write(b"new")
            raise failure

    with pytest.raises(type(failure)):
        write()
    assert (old.read_text(), list(old.parent.iterdir())) == ("old", [old])


@pytest.mark.skipif(os.name != "posix", reason="needs links and permissions")
def test_a_link_is_followed_and_a_private_file_stays_private(old):
    old.chmod(0o600)
    (link := old.with_name("link")).symlink_to(old)
    with replacing(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), old.read_text(), stat.S_IMODE(old.stat().st_mode)) == (True, "new", 0o600)


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_output_goes_down_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with subprocess.Popen(["wc", "-c", pipe], stdout=subprocess.PIPE) as reader:
        with replacing(pipe) as file:
            file.write(bytes(100_000))
        assert int(reader.stdout.read().split()[0]) == 100_000


def test_an_input_is_refused_under_any_name(old):
    os.link(old, alias := old.with_name("alias"))
    for name in (old, alias, old / "folder-in-a-zip", old.parent / ".." / old.parent.name / "old"):
        with pytest.raises(ValueError, match="is an input"):
            check_output(old, [None, str(name)])
    check_output(old, [str(old.with_name("other")), "-"])
