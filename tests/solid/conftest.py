import numpy as np
import pytest

import infocons_dist as ic
from infocons_dist.solid import synthetic


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def blocks():
    return synthetic.blocks()


@pytest.fixture(scope="session")
def block_finder(blocks):
    return ic.Finder(blocks, ic.RigidSpace(synthetic.CAMERA, synthetic.DISTANCE))


@pytest.fixture(scope="session")
def cube():
    return synthetic.prism([(0, 0), (50, 0), (50, 50), (0, 50)], 50, "cube")
