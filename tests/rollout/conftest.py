import pytest

from stillyou.service import config
from stillyou.service.operator import Operator


@pytest.fixture
def operator(tmp_path):
    """One on a store with no daemon."""
    return Operator(config.Config(state_dir=tmp_path / "state"))
