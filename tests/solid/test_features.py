import numpy as np
import pandas as pd
import pytest

import infocons_dist as ic

POINTS = [[1.5, 2], [30, -4.25]]


def load(tmp_path, text, name="scene.csv"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return ic.Features.load(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1.5,2\n30,-4.25\n",
        "\ufeffCorners of part 7\r\n\r\nid;Y (px);X (px)\r\na;2;1,5\r\n;;\r\nb;-4,25;30\r\n",
        "x;y\n1,500;2\n30;-4,25\n",
        "0,1,\n1.5,2.0,\n30.0,-4.25,",
        "1.5\t2\n30\t-4.25",
        "# x y\n  1.5e0   2\n3e1 -4.25\n",
        "# made by hand, twice\n1.5 2\n30 \u22124.25\n",
        '"u","v"\n"1.5","2"\n"30","-4.25"\n',
    ],
)
def test_points_as_people_save_them(tmp_path, text):
    features = load(tmp_path, text)
    assert (features.points.tolist(), len(features.segments)) == (POINTS, 0)


@pytest.mark.parametrize("options", [{}, {"index": False}, {"sep": ";", "decimal": ","}, {"sep": "\t", "index": False}])
def test_pandas_default_header_is_no_feature(tmp_path, options):
    assert load(tmp_path, pd.DataFrame(POINTS).to_csv(**options)).points.tolist() == POINTS
    assert load(tmp_path, pd.DataFrame([np.ravel(POINTS)]).to_csv(**options)).segments.tolist() == [POINTS]


def test_both_kinds_in_one_file(tmp_path):
    table = load(tmp_path, "x,y,x1,y1,x2,y2\n7,8,,,,\n,,1.5,2,30,-4.25\n")
    bare = load(tmp_path, "7 8\n1.5 2 30 -4.25\n")
    named = load(tmp_path, f'{{"points": [[7, 8]], "segments": [{POINTS}], "size": [64, 48]}}', "scene.JSON")
    for features in (table, bare, named):
        assert (features.points.tolist(), features.segments.tolist()) == ([[7, 8]], [POINTS])
    assert named.size == (64, 48)
    assert len(load(tmp_path, "x,y\n")) == len(load(tmp_path, "")) == 0


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        ("x,y\n1,2\n3,four\n", "a.csv", "line 3: y is 'four', not a finite number"),
        ("x,y\n1,\n", "a.csv", "line 2: y is ''"),
        ("x,y\n1,nan\n", "a.csv", "finite"),
        ("0,1\n5,7\n", "a.csv", "line 1: 0,1 could be pandas' header or a feature"),
        ("x1,y1\n1,2\n", "a.csv", "x2 is ''"),
        ("1,2,3\n", "a.csv", "line 1: expected the columns x,y or x1,y1,x2,y2"),
        ("x;y\n1,234;5\n", "a.csv", "decimals or thousands"),
        ("x,y\n".encode("utf-16"), "a.csv", "not UTF-8"),
        ('{"corners": []}', "a.json", "neither"),
        ('{"points": [[1, 2, 3]]}', "a.json", r"shape \(n, 2\)"),
        ('{"points": [[1, 2]], "saliences": [0]}', "a.json", "above 0"),
        ("[" * 100_000, "a.json", "not valid JSON"),
        ("1,2\n" * 20_001, "a.csv", "limit of 20,000"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_file_is_named(tmp_path, text, name, cause):
    with pytest.raises(ic.InputError, match=f"{name}.*{cause}"):
        load(tmp_path, text, name)


def test_the_callers_array_is_left_alone():
    pixels = np.ones((2, 3)).T
    features = ic.Features(pixels)
    pixels += 1
    assert features.points.max() == 1
