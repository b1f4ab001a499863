import os
from pathlib import Path

import jax
import pytest
from jax.experimental.compilation_cache import compilation_cache


@pytest.fixture(scope="session", autouse=True)
def _own_compilation_cache(tmp_path_factory):
    """All workers and commands share a cache that starts empty, and leave the user's alone."""
    own = tmp_path_factory.getbasetemp()
    home = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cache"
    if not jax.config.jax_compilation_cache_dir:
        compilation_cache.set_cache_dir(str(home / "rhinn-jax"))
        compilation_cache.reset_cache()  # collecting the tests may have found that there was none
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(home))
        yield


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


@pytest.fixture(autouse=True)
def _forget_compiled_programs(request):
    """Each holds memory mappings, and the slow tests together would use up Linux's 65,530."""
    yield
    if request.node.get_closest_marker("slow"):
        jax.clear_caches()
