"""`Cluster.maximize` in this process: resuming, progress, and the end of the budget."""

import json
import logging

import numpy as np
import pytest

import infocons_dist as ic
from infocons_dist.files.dataset import read_rows

BOUNDS = [(-9, 9)] * 2


class Rugged:
    """Counts its calls, and is interrupted after so many."""

    def __init__(self, interrupt_after=None):
        self.calls, self.interrupt_after = 0, interrupt_after

    def __call__(self, x):
        if self.calls == self.interrupt_after:
            raise KeyboardInterrupt
        self.calls += 1
        return np.cos(6 * x).sum() - x @ x / 10


def maximize(function, **options):
    return ic.Cluster(workers=0).maximize(function, BOUNDS, **options)


def numbers(maxima):
    return [(*one.x, one.log_likelihood) for one in maxima]


def stored(out):
    return [(row["x0"], row["x1"], row["log_likelihood"]) for row in read_rows(out)]


def test_an_interrupted_search_goes_on_to_the_same_result(tmp_path):
    expected = maximize(Rugged(), budget=6000)
    for calls in (1200, 2500):  # the first ends among the first climbs, the second in a later round
        with pytest.raises(KeyboardInterrupt):
            maximize(Rugged(interrupt_after=calls), budget=6000, out=tmp_path)
    found = maximize(last := Rugged(), budget=6000, out=tmp_path)
    assert numbers(found) == stored(tmp_path) == numbers(expected)
    assert found.evaluations == expected.evaluations > last.calls + 2000
    parts = sorted(tmp_path.glob("matches/*"))
    assert numbers(maximize(again := Rugged(), budget=6000, out=tmp_path)) == numbers(expected)
    assert again.calls == 16
    assert sorted(tmp_path.glob("matches/*")) == parts


def test_a_budget_that_ends_too_soon_is_reported_and_can_be_raised(tmp_path, caplog):
    for _ in ("search", "read back"):
        caplog.clear()
        first = maximize(function := Rugged(), budget=100, out=tmp_path)
        assert function.calls <= 100
        assert not first.is_settled
        assert "the budget of 100 evaluations ended before the best value" in caplog.text
    caplog.clear()
    found = maximize(function := Rugged(), budget=16_000, out=tmp_path)
    assert function.calls == found.evaluations - first.evaluations + 8 + len(first)
    assert found[0].log_likelihood == pytest.approx(2)
    assert found.is_settled
    assert not caplog.records
    assert stored(tmp_path) == numbers(found)


def test_maxima_without_a_checkpoint_are_read_back_as_they_are(tmp_path):
    """Release 0.1.0 wrote such folders."""
    expected = maximize(Rugged(), budget=300, out=tmp_path)
    (tmp_path / "search.json").unlink()
    assert numbers(maximize(Rugged(interrupt_after=16), out=tmp_path)) == numbers(expected)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[:-50], "it is damaged"),
        (lambda text: json.dumps(json.loads(text) | {"peaks": [{"place": [0.5]}]}), "it is damaged"),
        (lambda text: json.dumps(json.loads(text) | {"format_version": 2}), "it has format version 2"),
    ],
)
def test_a_checkpoint_that_cannot_be_read_is_named_and_kept(tmp_path, change, cause):
    expected = maximize(Rugged(), budget=100, out=tmp_path)
    checkpoint = tmp_path / "search.json"
    checkpoint.write_text(text := change(checkpoint.read_text()))
    with pytest.raises(ic.InputError, match=rf"search\.json\): {cause}"):
        maximize(Rugged(), out=tmp_path)
    assert (checkpoint.read_text(), stored(tmp_path)) == (text, numbers(expected))


def test_a_function_that_differs_only_at_its_peak_is_refused(tmp_path):
    best = maximize(Rugged(), budget=100, out=tmp_path)[0].x
    with pytest.raises(ic.InputError, match="another log_likelihood"):
        maximize(lambda x: Rugged()(x) + (np.abs(x - best).max() < 1e-3), out=tmp_path)


def test_progress_is_logged_or_drawn_unless_it_is_turned_off(caplog, capsys, monkeypatch):
    caplog.set_level(logging.INFO)
    found = maximize(Rugged(), budget=500)
    status = f"{found.evaluations} of at most 500 evaluations, best {found[0].log_likelihood:.10g}"
    assert status in caplog.text
    caplog.clear()
    maximize(Rugged(), budget=500, progress=False)
    assert "at most" not in caplog.text
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    maximize(Rugged(), budget=500)
    assert status in capsys.readouterr().err
