import pytest

from nearkin import read
from nearkin.io.errors import options_as_flags


@pytest.fixture(autouse=True)
def _messages_name_flags():
    """These tests read messages as the command line words them. tests/workflows has the keywords."""
    with options_as_flags():
        yield


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file, and give its path."""

    def write(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def load(save):
    return lambda content, **options: read(save(content), **options)
