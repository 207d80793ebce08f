from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of reference results, which is not part of the project."""
    if not SHARED.is_dir():
        pytest.skip("the reference results are absent")
    return SHARED
