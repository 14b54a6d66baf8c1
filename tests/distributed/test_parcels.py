import pickle
from pathlib import Path

import pytest

from infocons_dist.distributed.runtime.file_transfer import pack
from infocons_dist.errors import InputError
from infocons_dist.files.images import read_image


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for side in ("left", "right"):
        Path(side).mkdir()
        Path(side, "a.csv").write_text(side)


def test_bytes_become_files_of_the_same_name_for_a_while():
    by_path, by_content = (pack(["left/a.csv", "right/a.csv"], with_content) for with_content in (False, True))
    assert by_path.is_complete_here
    Path("right/a.csv").write_text("another node's")
    assert not by_path.is_complete_here and by_content.is_complete_here
    seen = pickle.loads(pickle.dumps(by_content)).open(
        lambda paths: {path: path.read_text() for path in map(Path, paths)}
    )
    assert [(path.name, path.exists(), text) for path, text in seen.items()] == [
        ("a.csv", False, "left"),
        ("a.csv", False, "right"),
    ]


@pytest.mark.parametrize("with_content", [False, True])
@pytest.mark.parametrize("name", ["left/a.csv", "missing.png"])
def test_complaints_use_the_drivers_names(name, with_content):
    with pytest.raises(InputError, match=f"^{name}: "):
        pack([name], with_content).open(lambda paths: read_image(paths[0]))
