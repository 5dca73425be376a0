"""Compare `fit_table`, with default settings, with LightGBM and ridge on engineered features.

Prints Markdown tables of the holdout RMSE, and of its ratio to each baseline's: below 1 is a win.
docs/accuracy.md has the method, and says where to get the public logs.
"""

import argparse
import json
import logging
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

import valuecast as vc
from benchmarks.__main__ import describe_machine, replace_section
from benchmarks.accuracy.baselines import predict_baselines
from benchmarks.accuracy.cases import Case, generate_simulated_cases
from benchmarks.accuracy.public import generate_censored_cases, generate_public_cases

RATIOS = ["best", "blend", "LightGBM", "ridge", "persistence"]


def score_baselines(case: Case, cache_path: Path | None) -> dict[str, Any]:
    """The `rmse` of each baseline, and the CPU `seconds` to fit them all."""
    cache = json.loads(cache_path.read_text()) if cache_path and cache_path.exists() else {}
    key = f"{case.name} {pd.util.hash_pandas_object(case.log).sum()}"
    if key not in cache:
        start = time.process_time()
        with threadpool_limits(1):  # Idle threads spin, which would count as CPU time.
            predictions = predict_baselines(case)
        seconds = time.process_time() - start
        rmse = {name: case.compute_rmse(values) for name, values in predictions.items()}
        cache[key] = {"rmse": rmse, "seconds": seconds}
        if cache_path:
            cache_path.write_text(json.dumps(cache, indent=1))
    return cache[key]


def score_valuecast(case: Case) -> tuple[float, float]:
    """The RMSE, and the CPU seconds to fit."""
    start = time.process_time()
    model = vc.fit_table(case.log[case.training_mask], **case.options)
    seconds = time.process_time() - start
    return case.compute_rmse(model.predict(case.log)), seconds


def format_row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def generate_table(cases: Iterable[Case], cache_path: Path | None) -> Iterator[str]:
    """The lines of a table, each as soon as it is measured."""
    yield format_row("Task", "RMSE", *(f"÷ {name}" for name in RATIOS), "Fit, s", "Blend, s")
    yield format_row("---", *["---:"] * (len(RATIOS) + 3))
    records = []
    for case in cases:
        (rmse, seconds), baselines = score_valuecast(case), score_baselines(case, cache_path)
        errors = baselines["rmse"] | {"best": min(baselines["rmse"].values())}
        record = {name: rmse / errors[name] for name in RATIOS if name in errors}
        records.append(record | {"fit": seconds, "baselines": baselines["seconds"]})
        yield format_row(case.name, f"{rmse:.5g}", *format_record(records[-1]))
    if records:
        table = pd.DataFrame(records)
        means = format_record({name: gmean(values.dropna()) for name, values in table.items()})
        yield format_row("**Geometric mean**", "", *(cell and f"**{cell}**" for cell in means))
        losses = [
            f"{(table[n] > 1).sum()} of {table[n].count()}" if n in table else "" for n in RATIOS
        ]
        yield format_row("**Losses**", "", *losses, "", "")


def format_record(record: dict[str, float]) -> list[str]:
    ratios = [f"{record[name]:.2f}" if name in record else "" for name in RATIOS]
    return [*ratios, f"{record['fit']:.1f}", f"{record['baselines']:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("directory", nargs="?", type=Path, help="where the public logs are")
    parser.add_argument("--seed", type=int, default=1, help="for the simulated logs")
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps the baselines' results")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", default="", help="run the tasks with this in their name")
    choice.add_argument("--page", type=Path, help="a page to paste the tables into")
    arguments = parser.parse_args()
    logging.getLogger("valuecast").setLevel(logging.ERROR)
    sections = {"simulated": generate_simulated_cases(arguments.seed)}
    if directory := arguments.directory:
        public, censored = generate_public_cases(directory), generate_censored_cases(directory)
        sections = {"public": public, "censored": censored} | sections
    score_valuecast(next(generate_simulated_cases(0)))  # Compiles the kernels.
    for section, cases in sections.items():
        lines = []
        for line in generate_table((c for c in cases if arguments.only in c.name), arguments.cache):
            print(line, flush=True)
            lines.append(line)
        print()
        if arguments.page:
            replace_section(arguments.page, section, "\n".join(lines))
            replace_section(arguments.page, "machine", describe_machine())


if __name__ == "__main__":
    main()
