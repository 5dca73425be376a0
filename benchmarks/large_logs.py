"""Time and peak memory of `fit`, `predict` and `evaluate` on logs that are not held in memory.

    python -m benchmarks.large_logs [--rows 12.5e6 50e6] [--layout episodes] [--csv] [FIT OPTION...]

Each log is written to the temporary folder, and removed afterwards, as are the values.
It has a machine, a time, six sensors and a label. Each command is a process of its own.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from multiprocessing import get_context
from pathlib import Path

BLOCK = 1_000_000
MACHINES_IN_A_BLOCK = 100
TARGET_OPTIONS = ["--signal", "s0", "--episode", "machine", "--time", "time", "--horizon", "30m"]


def generate_blocks(n_rows: int, layout: str) -> Iterator:
    """Drifting sensors, the first of them driven by the others."""
    import numpy as np
    import pyarrow as pa
    from scipy.signal import lfilter

    rng, machine_count = np.random.default_rng(0), 1 if layout == "stream" else MACHINES_IN_A_BLOCK
    filter_state, drive_filter_state = np.zeros((5, 1, machine_count)), np.zeros((1, machine_count))
    for start in range(0, n_rows, BLOCK):
        shape = min(BLOCK, n_rows - start) // machine_count, machine_count
        others, filter_state = lfilter(
            [0.2], [1, -0.98], rng.normal(size=(5, *shape)), axis=1, zi=filter_state
        )
        collect_mountain_car = (
            others[0] + np.tanh(2 * others[1]) * others[2] + rng.normal(size=shape)
        )
        first, drive_filter_state = lfilter(
            [0.05], [1, -0.95], collect_mountain_car, axis=0, zi=drive_filter_state
        )
        step, machine = np.indices(shape)
        if layout == "episodes":
            machine = machine + start // BLOCK * machine_count
        minutes = step + start // machine_count
        columns = {"machine": machine, "time": (minutes * 60 + 1_000_000_000).astype("M8[s]")}
        columns |= {f"s{j}": sensor.astype(np.float32) for j, sensor in enumerate([first, *others])}
        columns["mode"] = np.where(others[3] > 0, "run", "idle")
        order = "F" if layout == "episodes" else "C"
        yield pa.table({name: cells.ravel(order) for name, cells in columns.items()})


def write_log(path: Path, n_rows: int, layout: str) -> None:
    from pyarrow import csv, parquet

    tables = generate_blocks(n_rows, layout)
    first = next(tables)
    kind = csv.CSVWriter if path.suffix == ".csv" else parquet.ParquetWriter
    with kind(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def measure_command(*arguments: object) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of processor time, and peak resident gigabytes."""
    command = [sys.executable, "-c", "from valuecast.cli import main; main()"]
    start_time = time.perf_counter()
    child = subprocess.Popen([*command, *map(str, arguments)], stdout=sys.stderr)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"valuecast {arguments[0]} failed.")
    unit = 1 if sys.platform == "darwin" else 1024
    return (
        time.perf_counter() - start_time,
        usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss * unit / 1e9,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, nargs="+", default=[12.5e6, 50e6])
    parser.add_argument(
        "--layout", choices=["episodes", "stream", "interleaved"], default="episodes"
    )
    parser.add_argument("--csv", action="store_true")
    options, extra = parser.parse_known_args()
    print("| Rows | Command | Seconds | Processor seconds | µs a row | Peak GB |")
    for n_rows in map(int, options.rows):
        with tempfile.TemporaryDirectory() as directory:
            log = Path(directory, "log.csv" if options.csv else "log.parquet")
            model, values = Path(directory, "model.vcast"), Path(directory, f"values{log.suffix}")
            # In another process, since a child's peak memory starts from its parent's.
            with get_context("spawn").Pool(1) as pool:
                pool.apply(write_log, (log, n_rows, options.layout))
            for command in (
                ["fit", log, *TARGET_OPTIONS, *extra, "-o", model],
                ["predict", model, log, "-o", values],
                ["evaluate", model, log],
            ):
                wall, cpu, peak = measure_command(*command)
                figures = f"{wall:.0f} | {cpu:.0f} | {1e6 * cpu / n_rows:.2f} | {peak:.2f}"
                print(f"| {n_rows:,} | {command[0]} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
