import pytest
from hypothesis import HealthCheck, settings

from sketches.runtime import scalar_reader

# No deadline, since a kernel's first call compiles it.
settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture
def immediate_reader(monkeypatch):
    """Let the first `sketch[key]` create the compiled reader, so that short tests reach it."""
    monkeypatch.setattr(scalar_reader, "QUERIES_BEFORE_READER", 1)
