"""Chunks hold the episodes that the whole log does, or else the log is rejected."""

import tempfile

import numpy as np
import polars as pl
import pytest

from tests.errors import raises_code
from tests.tables.fleet_logs import create_fleet, interleave_episodes, write_files
from valuecast import DataError, ValuecastError
from valuecast.tables.episodes import chunking
from valuecast.tables.episodes.assembly import build_table
from valuecast.tables.episodes.dataset import load_sources, order_episodes
from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.episodes.partitions import FilePartition
from valuecast.tables.io import ReadOptions, open_sources, read_raw_tables

pytestmark = pytest.mark.slow


def find_successors(tables):
    """For each file and line, its end, or else the file and line that follow it."""
    successors = {}
    for table in tables:
        lines = [raw.format_location(j) for raw in table.raw_tables for j in range(raw.row_count)]
        lines = [lines[index] for index in table.order]
        for line, end, following in zip(lines, table.ends, [*lines[1:], None], strict=True):
            assert successors.get(line) is None
            successors[line] = int(end) or following
    return successors


def read_chunks(paths, options, time_base):
    raw = load_sources(open_sources(paths, ReadOptions()))
    return [*order_episodes(raw, options, time_base).get_chunks(time_base)]


def open_partition(path, options):
    return FilePartition(open_sources(path, ReadOptions())[0], options)


def delay_rows(frame, rng):
    return frame[np.argsort(np.arange(len(frame)) + rng.uniform(0, 6, len(frame)))]


ORDERS = {
    "in order": lambda frame, rng: frame,
    "interleaved": lambda frame, rng: interleave_episodes(frame),
    "a little late": delay_rows,
    "newest first": lambda frame, rng: frame.reverse(),
    "shuffled": lambda frame, rng: frame[rng.permutation(len(frame))],
    "halves swapped": lambda frame, rng: pl.concat([frame[400:], frame[:400]]),
}
OPTIONS = {
    "dates": EpisodeOptions(("unit",), ("time",), "done"),
    "steps": EpisodeOptions(("unit",), ("step",), ends="terminal"),
    "ids alone": EpisodeOptions(("unit",), ends="terminal"),
    "flags alone": EpisodeOptions(terminated="done"),
    "restarts": EpisodeOptions(time=("step",), ends="terminal"),
    "flags and restarts": EpisodeOptions(time=("step",), terminated="done"),
}
MAY_BE_REJECTED = ("newest first", "shuffled", "halves swapped")


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("name", OPTIONS)
def test_order_episodes_matches_in_memory_order_or_raises(order, name, small_chunks, tmp_path):
    options = OPTIONS[name]
    if "restarts" in name and order != "in order":
        return
    for seed in range(4):
        rng = np.random.default_rng(seed)
        frame = create_fleet(rng.permutation([30, 700, 12, 199, 200, 201, 3, 450, 60, 45]))
        (path,) = write_files(tmp_path, [ORDERS[order](frame, rng)])
        expected = build_table(read_raw_tables(path, ReadOptions()), options)
        with small_chunks(int(rng.integers(150, 250))):
            try:
                chunks = read_chunks(path, options, expected.time_base)
            except DataError as error:
                assert error.code == "time.out_of_order"  # noqa: PT017
                assert order in MAY_BE_REJECTED
                continue
        assert find_successors(chunks) == find_successors([expected])
        assert order in MAY_BE_REJECTED or max(map(len, chunks)) <= 251


@pytest.mark.parametrize("seed", range(4))
def test_file_partition_starts_episode_where_uptime_resets(seed, small_chunks, tmp_path):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(20, 400, 12)
    uptime = np.concatenate([rng.uniform(0, 30) + 10 * np.arange(n) for n in lengths])
    (path,) = write_files(tmp_path, [pl.DataFrame({"uptime": uptime})])
    with small_chunks():
        segments = [*open_partition(path, EpisodeOptions(time=("uptime",)))]
    is_last = np.concatenate([segment.is_last[int(segment.resumes) :] for segment in segments])
    assert (np.flatnonzero(is_last) + 1).tolist() == lengths.cumsum().tolist()


def test_file_partition_locates_row_out_of_order(small_chunks, tmp_path, monkeypatch):
    frame, options = create_fleet([3000]), EpisodeOptions(time=("time",))
    swapped, backward = write_files(
        tmp_path, [pl.concat([frame[1000:], frame[:1000]]), frame.reverse()]
    )
    with small_chunks():
        with raises_code(DataError, "time.out_of_order", location=f"{swapped}, row 2001"):
            [*open_partition(swapped, options)]
        assert len([*open_partition(backward, options)]) == 1
        monkeypatch.setattr(chunking, "MAX_BUFFERED_CHUNKS", 4)
        with raises_code(DataError, "time.out_of_order"):
            [*open_partition(backward, options)]


def test_file_partition_removes_temporary_files(small_chunks, tmp_path, monkeypatch):
    (path,) = write_files(tmp_path, [interleave_episodes(create_fleet())])
    monkeypatch.setattr(tempfile, "tempdir", str(directory := tmp_path / "scratch"))
    with small_chunks():
        with raises_code(ValuecastError, "file.temporary_write_failed"):
            [*open_partition(path, OPTIONS["dates"])]
        directory.mkdir()
        segments = iter(open_partition(path, OPTIONS["dates"]))
        next(segments)
        assert [*directory.iterdir()]
        del segments
    assert not [*directory.iterdir()]


@pytest.mark.parametrize("name", ["dates", "steps"])
@pytest.mark.parametrize("chunk_size", [37, 200, 1000])
def test_order_episodes_joins_episodes_across_large_files(name, chunk_size, small_chunks, tmp_path):
    frame, options = interleave_episodes(create_fleet()), OPTIONS[name]
    paths = write_files(tmp_path, [frame[700:1500], frame[:700].sort("unit", "step"), frame[1500:]])
    expected = build_table(read_raw_tables(paths, ReadOptions()), options)
    assert expected.is_last.sum() == 12
    with small_chunks(chunk_size):
        chunks = read_chunks(paths, options, expected.time_base)
    assert find_successors(chunks) == find_successors([expected])
    assert max(map(len, chunks)) <= chunk_size + 1
    steps = [chunk.parse_numbers("step")[int(chunk.resumes) :] for chunk in chunks]
    np.testing.assert_array_equal(np.concatenate(steps), expected.parse_numbers("step"))
