import os
from pathlib import Path

import jax
import pytest


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


@pytest.fixture(scope="session")
def shared():
    """Other people's measurements, which are not part of this repository."""
    if not os.environ.get("RHINN_SHARED"):
        pytest.skip("RHINN_SHARED is not set")
    return Path(os.environ["RHINN_SHARED"])
