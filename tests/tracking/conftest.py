import pytest

import motiwlib as mw


@pytest.fixture(scope="session")
def movie():
    """With the default segmentation faults."""
    return mw.simulate.movie(seed=5_000_000, frames=24, cells=70)


@pytest.fixture(scope="session")
def clean():
    faults = dict.fromkeys(["missed", "fragments", "debris", "clumps", "fusions"], 0)
    return mw.simulate.movie(seed=5_000_001, frames=14, cells=40, shape=(400, 420), **faults)
