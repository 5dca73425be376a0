from dataclasses import replace

import numpy as np
import pytest

from tests.report.examples import build_constant, build_episodes, build_stream
from valuecast.report import Input, ScoredRows
from valuecast.report.breakdown import build_breakdown_section
from valuecast.report.calibration import build_calibration_section
from valuecast.report.effects import build_effects_section
from valuecast.report.ranges import build_ranges_section
from valuecast.report.series import ScoredSeries
from valuecast.report.timeline import build_timeline_section


def build_series(values, returns, times=None, scale=1.0, **options):
    times = np.arange(len(values)) if times is None else times
    return ScoredSeries.from_rows(ScoredRows(values, returns, times, **options), scale)


def test_timeline_details_show_median_and_worst_episode():
    section = build_timeline_section(ScoredSeries.from_rows(build_episodes(21).rows, 1.0), "")
    assert [(c.episode, c.rmse) for c in section.details] == [("unit 10", 10), ("unit 20", 20)]
    assert (section.episode_count, section.shown_episode_count, section.rows_per_point) == (
        21,
        8,
        1,
    )


def test_timeline_detail_shows_spike_lost_in_downsampling():
    values = np.zeros(400_000)
    values[123_456:123_458] = [10, -10]
    section = build_timeline_section(build_series(values, np.zeros_like(values)), "")
    worst = section.details[-1].chart
    assert section.rows_per_point == 500
    assert worst.x.low < 123_456 < worst.x.high
    assert worst.y.high > 10 > section.chart.y.high


@pytest.mark.parametrize("n", [100, 100_000])
def test_timeline_breaks_lines_at_time_gaps(n):
    times = np.arange(n) + n * (np.arange(n) >= n // 2)
    chart = build_timeline_section(build_series(np.ones(n), np.ones(n), times), "").chart
    assert [mark.path.count("M") for mark in chart.marks] == [2, 2]


@pytest.mark.parametrize("n", [1000, 300_000])
def test_calibration_shows_overestimation(n):
    values = np.random.default_rng(0).uniform(0, 100, n)
    section = build_calibration_section(build_series(values, values / 2, scale=0.1), "")
    assert len(section.predicted) == 20
    assert section.realised == pytest.approx(section.predicted / 2)
    assert section.bias == pytest.approx(values.mean() / 20)
    assert section.error_p80 == pytest.approx(4, rel=0.03)


def test_breakdown_ranks_episodes_individually_when_pooled():
    rows = build_episodes(1000, 5).rows
    section = build_breakdown_section(
        ScoredSeries.from_rows(replace(rows, persistence=rows.returns + 100), 1.0), ""
    )
    assert (section.part_kind, section.part_count, section.parts_per_bar) == ("episode", 1000, 25)
    assert section.worst_parts == [("unit 999", 999), ("unit 998", 998), ("unit 997", 997)]
    assert (section.median_rmse, section.win_count) == (499.5, 100)


def test_breakdown_labels_periods_with_dates():
    days = np.arange(200.0)
    errors = 3.0 * ((days >= 30) & (days < 40))
    section = build_breakdown_section(build_series(errors, 0 * days, days * 86400, dated=True), "")
    assert section.worst_parts[0] == ("31 Jan 1970 to 9 Feb 1970", 3)
    assert (section.part_kind, section.part_count, section.median_rmse, section.win_count) == (
        "period",
        20,
        0,
        None,
    )


def test_effects_rank_inputs_by_standard_deviation():
    findings = build_stream(input_count=12)
    section = build_effects_section(findings.inputs, findings.sample, 0.1)
    assert [e.input.name for e in section.ranked[:3]] == ["x11", "x10", "x9"]
    assert section.ranked[0].magnitude == pytest.approx(
        1.1 / np.sqrt(3), rel=0.05
    )  # Uniform on ±1.1.
    assert (section.input_count, len(section.ranked), len(section.profiles)) == (12, 8, 6)


def test_effects_omit_constant_input():
    findings = build_constant(3)
    assert build_effects_section(findings.inputs, findings.sample, 1.0).ranked == []


def test_series_zeroes_rounding_errors():
    assert not build_series(np.full(9, 0.1 + 0.2), np.full(9, 0.3)).errors.any()


def test_effects_average_contributions_by_label():
    codes = np.array([9.0, 0, 0, 1, -1])
    categorical = Input("kind", codes, labels=["a", "b"], contributions=np.array([1.0, 3, -4, 0]))
    (profile,) = build_effects_section([categorical], np.arange(1, 5), 0.5).profiles
    assert profile.label_means == [("a", 1), ("(a new label)", 0), ("b", -2)]


def test_ranges_count_each_row_once():
    inputs = [
        Input("edges", np.array([0.0, 1, 0, 1, 0]), 0, 1),
        Input("label", np.array([0.0, 0, 0, 0, -1]), labels=["a"]),
        Input("both sides", np.array([0.0, 0, 0, -2, 3]), 0, 1),
        Input("unbounded", np.full(5, 1e9)),
    ]
    errors = np.array([1.0, -1, 1, 5, -5])
    assert build_ranges_section(inputs, errors).rmses is None
    repeated = [replace(column, readings=column.readings.repeat(20)) for column in inputs]
    section = build_ranges_section(repeated, errors.repeat(20))
    assert (section.row_count, section.row_fraction, section.rmses) == (40, 0.4, (5, 1))
    assert [(e.input.name, e.row_fraction) for e in section.violations] == [
        ("both sides", 0.4),
        ("label", 0.2),
    ]
    assert build_ranges_section(inputs[-1:], np.zeros(5)) is None
