"""However episodes are laid out and saved, they give the states that a plain loop gives."""

import csv
import io
import random
from datetime import datetime, timedelta

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tables.logs import write
from valuecast.tables.columns.types import CategoricalColumn, NumericColumn
from valuecast.tables.encoding.encode import TableEncoder
from valuecast.tables.episodes.assembly import build_table
from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.io import ReadOptions, read_raw_tables
from valuecast.trajectories import End

LABELS = ["idle", "run, fast", 'say "stop"', "Süd; West"]
COLUMNS = [NumericColumn("x", 7.0, -5000, 5000, [-9999.0]), CategoricalColumn("mode", 1.0, LABELS)]
OPTIONS = EpisodeOptions(("unit",), ("time",), ends="terminal")
NAMES = ["unit", "time", "mode", "x"]

READINGS = st.integers(-500_000, 500_000).map(lambda n: n / 100) | st.sampled_from([None, -9999.0])
ROWS = st.tuples(st.sampled_from([*LABELS, None]), READINGS)
EPISODES = st.lists(st.lists(ROWS, min_size=1, max_size=8), min_size=1, max_size=4)
LAYOUTS = st.sampled_from(["together", "interleaved", "newest first"])
TEXTS = st.fixed_dictionaries(
    {
        "separator": st.sampled_from(",;\t|"),
        "mark": st.sampled_from(".,"),
        "missing": st.sampled_from(["", "NA", "nan"]),
        "time": st.sampled_from(["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%f", "%d.%m.%Y %H:%M"]),
        "newline": st.sampled_from(["\n", "\r\n"]),
    }
)


def compute_expected(episodes):
    """For each unit and step, the state and what follows it."""
    states = {}
    for unit, rows in enumerate(episodes):
        state = [column.fill for column in COLUMNS]
        for step, (mode, x) in enumerate(rows):
            state = [
                state[0] if x in (None, -9999) else x,
                state[1] if mode is None else LABELS.index(mode),
            ]
            states[unit, step] = [*state, End.TERMINATED if step == len(rows) - 1 else End.NONE]
    return states


def format_csv(rows, separator, mark, missing, time, newline):
    writer = csv.writer(text := io.StringIO(), delimiter=separator, lineterminator=newline)
    writer.writerow(NAMES)
    for unit, timestamp, mode, x in rows:
        number = missing if x is None else str(x).replace(".", mark)
        writer.writerow([unit, timestamp.strftime(time), mode or missing, number])
    return text.getvalue()


@settings(max_examples=80)
@given(EPISODES, LAYOUTS, st.sampled_from(["Polars", "pandas"]) | TEXTS, st.integers(0, 9))
def test_encode_table_matches_plain_loop(tmp_path_factory, episodes, layout, form, seed):
    units = [unit for unit, rows in enumerate(episodes) for _ in rows]
    if layout != "together":
        random.Random(seed).shuffle(units)
    keys = [(unit, units[:i].count(unit)) for i, unit in enumerate(units)]
    keys = keys[::-1] if layout == "newest first" else keys
    start = datetime(2024, 3, 20)
    rows = [(f"u{u}", start + timedelta(hours=t - u), *episodes[u][t]) for u, t in keys]
    if isinstance(form, dict):
        source = write(tmp_path_factory.getbasetemp(), format_csv(rows, **form), "prepared.csv")
    else:
        source = pl.DataFrame(rows, NAMES, orient="row")
        source = source.to_pandas() if form == "pandas" else source

    table = build_table(read_raw_tables(source, ReadOptions(), [*OPTIONS.keys, "mode"]), OPTIONS)
    states = table.restore_input_order(
        np.column_stack([TableEncoder(COLUMNS).encode_table(table).inputs.data.states, table.ends])
    )
    assert states.tolist() == [*map(compute_expected(episodes).get, keys)]
    in_order = [keys[i] for i in table.order]
    assert [step for _, step in in_order] == [
        t for u in dict(in_order) for t in range(len(episodes[u]))
    ]
