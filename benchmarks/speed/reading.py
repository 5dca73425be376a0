"""From a file or a table to a checked matrix of states, in episode and time order."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.speed.harness import Comparison, Runner, Scaling
from valuecast import fit_table
from valuecast.tables.collector import DiagnosticCollector
from valuecast.tables.encoding.encode import TableEncoder
from valuecast.tables.episodes.assembly import build_table
from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.io import ReadOptions, read_raw_tables
from valuecast.tables.schema.input_selection import InputOptions, select_inputs
from valuecast.tables.targets.signal import SignalTarget
from valuecast.tables.targets.spec import TargetSpec

SMALL, LARGE = 2_000, 1_000_000
PLAIN, DATED, FLEET = (
    EpisodeOptions(),
    EpisodeOptions(time=("time",)),
    EpisodeOptions(("unit",), ("step",)),
)
TARGETS = TargetSpec(SignalTarget, ("x0",), {})


def numeric(n: int, width: int = 10) -> pl.DataFrame:
    readings = np.random.default_rng(0).normal(50, 20, (width, n)).round(4)
    return pl.DataFrame({f"x{j}": column for j, column in enumerate(readings)})


def dated(n: int, form: str | None = None) -> pl.DataFrame:
    times = pl.from_epoch(60 * pl.int_range(n) + 1_700_000_000)
    return numeric(n, 9).with_columns(time=times.dt.strftime(form) if form else times)


def worded(n: int) -> pl.DataFrame:
    """With labels, and with "NA" for one reading in fifty."""
    rng = np.random.default_rng(1)
    labels = pl.Series(["idle", "running", "starting", "under repair"])
    gaps = pl.when(pl.Series(rng.random(n) > 0.02)).then(pl.col("x1", "x2", "x3"))
    words = {name: labels.gather(rng.integers(4, size=n)) for name in ("mode", "valve")}
    return numeric(n, 8).with_columns(gaps, **words)


def interleaved(n: int, n_units: int = 1000) -> pl.DataFrame:
    row = pl.int_range(n)
    return numeric(n, 8).with_columns(unit=pl.format("u{}", row % n_units), step=row // n_units)


def read(source: Any, structure: EpisodeOptions) -> EpisodeTable:
    return build_table(read_raw_tables(source, ReadOptions(), structure.keys), structure)


def ours(source: Any, structure: EpisodeOptions) -> Runner:
    """What `predict` does before the model sees a row."""
    columns = select_inputs(
        read(source, structure), TARGETS, InputOptions(), DiagnosticCollector()
    )[0].columns
    return lambda: TableEncoder(columns).encode_table(read(source, structure)).inputs.data.states


def checked(states: np.ndarray) -> np.ndarray:
    assert np.isfinite(states).all()
    return states


def with_pandas(load: Callable[[], pd.DataFrame], structure: EpisodeOptions) -> np.ndarray:
    frame = load()
    if structure.episode:
        frame = frame.take(np.lexsort((frame["step"], pd.factorize(frame["unit"])[0])))
    elif structure.time and not frame["time"].is_monotonic_increasing:
        frame = frame.sort_values("time")
    frame = frame.drop(columns=[*structure.keys])
    for name in frame.select_dtypes(exclude="number"):
        frame[name] = pd.factorize(frame[name], sort=True)[0]
    if frame.isna().any(axis=None):
        frame = frame.ffill()
    return checked(frame.to_numpy(float))


def text_race(work: str, path: Path, structure: EpisodeOptions, **options: Any) -> Comparison:
    loads = {
        "pandas": partial(pd.read_csv, path, **options),
        "pandas, pyarrow": partial(pd.read_csv, path, engine="pyarrow", **options),
    }
    peers = {name: partial(with_pandas, load, structure) for name, load in loads.items()}
    if structure is PLAIN and not options:
        peers["NumPy"] = lambda: checked(np.loadtxt(path, delimiter=",", skiprows=1))
    return Comparison(work, ours(path, structure), peers)


def engine_race(work: str, path: Path, structure: EpisodeOptions) -> Comparison:
    """The limit: Polars alone, which neither checks nor orders."""

    def engine() -> np.ndarray:
        return pl.read_csv(path, try_parse_dates=True).drop(structure.keys).to_numpy()

    return Comparison(work, ours(path, structure), {"Polars alone": engine}, target_ratio=0.5)


def compare_predictions(path: Path, row_count: int) -> Comparison:
    """A linear table model against a matrix product, each from the file."""
    model = fit_table(
        log := numeric(SMALL), signal="x0", gamma=0.9, features="linear", learner="lstd"
    )
    inputs = log.with_columns(intercept=1).to_numpy()
    *weights, intercept = np.linalg.lstsq(inputs, model.predict(log))[0]
    peers = {"pandas": lambda: pd.read_csv(path).to_numpy() @ weights + intercept}
    work = f"CSV to predictions, {row_count:,} x 10"
    return Comparison(work, partial(model.predict, path), peers, target_ratio=1.2)


def generate_cases() -> Iterator[Comparison | Scaling]:
    with tempfile.TemporaryDirectory() as folder:
        yield from _files(Path(folder))
        yield from _tables()
        yield from _growth(Path(folder))


def _files(folder: Path) -> Iterator[Comparison]:
    path = folder / "log.csv"
    for n in SMALL, LARGE:
        numeric(n).write_csv(path)
        yield text_race(f"CSV of numbers, {n:,} x 10", path, PLAIN)
        yield engine_race(f"CSV of numbers, {n:,} x 10, the limit", path, PLAIN)
        yield compare_predictions(path, n)
        dated(n, "%F %T").write_csv(path)
        yield text_race(f"CSV with dates, {n:,} rows", path, DATED, parse_dates=["time"])
    yield engine_race(f"CSV with dates, {LARGE:,} rows, the limit", path, DATED)
    n = LARGE // 4
    worded(n).write_csv(path, null_value="NA")
    yield text_race(f"CSV with labels and NA, {n:,} rows", path, PLAIN, na_values=["NA"])
    dated(n, "%d.%m.%Y %H:%M").write_csv(path, separator=";", decimal_comma=True)
    european = {
        "sep": ";",
        "decimal": ",",
        "parse_dates": ["time"],
        "date_format": "%d.%m.%Y %H:%M",
    }
    yield text_race(f"CSV with decimal commas, {n:,} rows", path, DATED, **european)
    numeric(n).write_csv(path, separator=" ")
    yield text_race(f"Text with spaces, {n:,} x 10", path, PLAIN, sep=" ")
    aligned = numeric(n).select(pl.all().cast(pl.String).str.pad_start(9))
    aligned.write_csv(path, separator=" ", quote_style="never")
    loads = {"pandas": partial(with_pandas, partial(pd.read_csv, path, sep=r"\s+"), PLAIN)}
    yield Comparison(f"Text in aligned columns, {n:,} x 10", ours(path, PLAIN), loads)
    numeric(5000, 500).write_csv(path)
    yield text_race("CSV of numbers, 5,000 x 500", path, PLAIN)
    interleaved(LARGE).write_csv(path)
    yield text_race(f"CSV of 1,000 interleaved episodes, {LARGE:,} rows", path, FLEET)
    for n in SMALL, LARGE:
        dated(n).write_parquet(path := folder / "log.parquet")
        peer = partial(with_pandas, partial(pd.read_parquet, path), DATED)
        yield Comparison(f"Parquet, {n:,} rows", ours(path, DATED), {"pandas": peer})


def _tables() -> Iterator[Comparison]:
    for work, table, structure in [
        (f"{SMALL:,} rows", dated(SMALL), DATED),
        (f"{LARGE:,} rows", dated(LARGE), DATED),
        (f"labels and gaps, {LARGE:,} rows", worded(LARGE), PLAIN),
        (f"interleaved, {LARGE:,} rows", interleaved(LARGE), FLEET),
    ]:
        frame = table.to_pandas()
        peers = {"pandas": partial(with_pandas, partial(frame.copy, deep=False), structure)}
        yield Comparison(f"pandas table, {work}", ours(frame, structure), peers)
        if len(table) == LARGE:
            peers = {"pandas": partial(with_pandas, table.to_pandas, structure)}
            yield Comparison(f"Polars table, {work}", ours(table, structure), peers)


def _growth(folder: Path) -> Iterator[Scaling]:
    def from_text(table: pl.DataFrame, structure: EpisodeOptions) -> Runner:
        table.write_csv(path := folder / f"{table.shape}.csv")
        return ours(path, structure)

    def choosing(table: pl.DataFrame) -> Runner:
        return partial(
            select_inputs, read(table, FLEET), TARGETS, InputOptions(), DiagnosticCollector()
        )

    n = 50_000
    yield Scaling("CSV, rows", lambda n: from_text(dated(n, "%F %T"), DATED), n)
    yield Scaling("CSV, columns", lambda width: from_text(numeric(1000, width), PLAIN), 100)
    yield Scaling("Interleaved episodes", lambda k: ours(interleaved(n * 4, k), FLEET), 5000, 1, 1)
    yield Scaling("Choosing inputs, rows", lambda n: choosing(interleaved(n, 100)), n)
    wide = partial(interleaved(2000, 10).select("unit", "step").hstack)
    yield Scaling(
        "Choosing inputs, columns", lambda width: choosing(wide(numeric(2000, width))), 100
    )
