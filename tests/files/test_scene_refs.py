import pickle
from pathlib import Path

import pytest

from infocons_dist.errors import InputError
from infocons_dist.files.features import read_features
from infocons_dist.files.images import read_image
from infocons_dist.files.scene_refs import scene_ref


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for side, row in (("left", "1,2"), ("right", "3,4")):
        Path(side).mkdir()
        Path(side, "a.csv").write_text(row)


def points_in(scene):
    return [read_features(view)["points"].tolist() for view in pickle.loads(pickle.dumps(scene)).open()]


def test_a_worker_reads_the_drivers_files_from_another_folder(monkeypatch):
    sent = scene_ref(("left/a.csv", Path("right/a.csv"))).for_worker(with_content=False)
    monkeypatch.chdir("left")
    assert (sent.name, sent.nbytes, sent.is_readable_here) == ("left/a.csv", 0, True)
    assert points_in(sent) == [[[1, 2]], [[3, 4]]]


def test_bytes_that_were_sent_are_read_in_place_of_the_disk():
    scene = scene_ref(["left/a.csv", "right/a.csv"])
    by_path, by_content = scene.for_worker(False), scene.for_worker(True)
    Path("left/a.csv").unlink()
    Path("right/a.csv").write_text("another node's")
    assert not by_path.is_readable_here and by_content.is_readable_here
    assert (by_content.key, by_content.nbytes) == (scene.key, 6)
    assert points_in(by_content) == [[[1, 2]], [[3, 4]]]


@pytest.mark.parametrize("with_content", [False, True])
@pytest.mark.parametrize("name", ["left/a.csv", "missing.png"])
def test_errors_use_the_drivers_names(name, with_content):
    with pytest.raises(InputError, match=f"^{name}: "):
        read_image(scene_ref(name).for_worker(with_content).open())
