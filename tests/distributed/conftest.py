import pytest

import infocons_dist as ic
from tests.distributed.drivers import ROOT, results
from tests.distributed.spots import SpotFinder, write_scenes


@pytest.fixture(autouse=True, scope="module")
def importable_tests():
    """Workers must be able to import the test finder, wherever pytest was started."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT), prepend=":")
        yield


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    write_scenes(folder, 60)
    return folder


@pytest.fixture(scope="session")
def undisturbed(scenes, tmp_path_factory):
    out = tmp_path_factory.mktemp("undisturbed")
    ic.Cluster(workers=0).sweep(SpotFinder(), scenes, out)
    return results(out)


@pytest.fixture(scope="module")
def shared_actors():
    with ic.Cluster(workers=2, patience=2) as cluster:
        yield cluster


@pytest.fixture
def actors(shared_actors):
    shared_actors.coordinator.limit = None
    shared_actors.coordinator.wait_for_workers()
    return shared_actors
