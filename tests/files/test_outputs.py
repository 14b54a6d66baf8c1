import pytest

from infocons_dist.errors import InputError
from infocons_dist.files.outputs import make_folder, write_new


def test_nothing_is_overwritten_and_nothing_doubled(tmp_path):
    paths = [write_new(tmp_path / "new" / "a.png", content) for content in (b"one", b"two", b"one", b"three")]
    assert [path.name for path in paths] == ["a.png", "a-2.png", "a.png", "a-3.png"]
    assert [path.read_bytes() for path in paths] == [b"one", b"two", b"one", b"three"]


def test_bad_folders(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="file: File exists"):
        make_folder(tmp_path / "file")
    with pytest.raises(InputError, match="local folder"):
        make_folder("s3://bucket/pictures")
