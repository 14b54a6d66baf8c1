import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from infocons_dist.distributed.speedup.measure import Measurement, Trial
from infocons_dist.report.speedup import as_parquet, plot_speedup, serial_fraction, summarize


def test_ratios_are_formed_within_each_repeat():
    trials = [Trial(4, 12.0, 4.0, 0.9, 12.0), Trial(4, 24.0, 12.0, 0.7, 32.0), Trial(4, 10.0, 4.0, 0.8, 12.5)]
    (line,) = summarize(trials)
    assert line.speedup == (2.5, 2, 3)
    assert line.efficiency == (0.625, 0.5, 0.75)
    assert line.ceiling == (3.2, 3, 4)
    assert line.share_of_ceiling == pytest.approx((0.75, 2 / 3, 0.78125))
    assert line.busy == 0.8


@pytest.mark.parametrize("workers", [2, 6, 32])
def test_the_serial_fraction_inverts_amdahls_law(workers):
    assert serial_fraction(1 / (0.05 + 0.95 / workers), workers) == pytest.approx(0.05)


def test_a_replay_says_so_in_the_file_and_in_the_plot():
    measurement = Measurement(1, True, 3.0, 1.0, [Trial(1, 8.0, 8.0, 1.0), Trial(8, 8.0, 1.25, 0.8)])
    rows = pq.read_table(pa.BufferReader(as_parquet(measurement))).to_pylist()
    assert [(row["replay"], row["speedup"], row["ceiling"]) for row in rows] == [(True, 1, None), (True, 6.4, None)]
    (axes,) = plot_speedup(measurement).axes
    assert axes.get_title().startswith("REPLAY")
    curves = {line.get_label(): list(line.get_ydata()) for line in axes.lines}
    assert curves == {"ideal": [1, 8], "Hornegger et al., Table 1": [1.7, 2.8, 3.5, 3.9, 4.2], "replay": [1, 6.4]}
