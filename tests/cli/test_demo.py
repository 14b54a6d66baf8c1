from pathlib import Path

import pyarrow.parquet as pq
from PIL import Image

import infocons_dist as ic


def test_demo_on_ray_actors(infocons, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("demo").mkdir()
    Path("demo/found.png").write_text("mine")
    code, out, err = infocons("demo")
    assert code == 0 and "2 Ray actors" in err
    assert "16 of 16 signs found with the right class; 0 wrong matches." in out
    assert "4 of 4 solids found with the right class; 0 wrong matches." in out
    errors = ic.evaluate("demo-2/run", "demo-2/truth.csv").pose_errors
    assert max(errors[name].largest for name in ("x", "y", "rotation", "box_width")) < 1
    assert pq.read_table("demo-2/run/matches").num_rows == 16
    assert Image.open("demo-2/found.png").width > 1280
    assert [path.read_text() for path in Path("demo").iterdir()] == ["mine"]
