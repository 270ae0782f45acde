import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Seeded and quick. A first example may wait for a kernel to compile, so there is no deadline.
settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _signals_as_in_a_terminal():
    """Under nohup or in the background these are ignored, here and in the processes that tests stop."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(scope="session")
def data_folder():
    """The real data sets, which are not part of the repository."""
    if not os.environ.get("NEARKIN_DATA"):
        pytest.skip("NEARKIN_DATA is not set")
    return Path(os.environ["NEARKIN_DATA"]).resolve()
