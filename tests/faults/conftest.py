"""The faults that tools of this kind are known for, each with its right answer.

A test that takes `logs` runs twice: through `fit_table`, and through the command line.
"""

import json
from pathlib import Path

import polars as pl
import pytest

import valuecast as vc
from valuecast.cli import main


class Library:
    def fit(self, log, **options):
        """The verdict and the inputs, as `--json` gives them."""
        self.model = vc.fit_table(_files(log), **options)
        inputs = [column.name for column in self.model.inputs.columns]
        return self.model.verdict.as_dict() | {"inputs": inputs}

    def predict(self, log):
        return self.model.predict(_files(log))

    def values(self, log, **options):
        self.fit(log, **options)
        return self.predict(log)


class CommandLine(Library):
    def __init__(self, capsys):
        self.capsys = capsys

    def fit(self, log, **options):
        words = ["fit", *_files(log), "-o", "model.vcast", "--json"]
        for name, value in options.items():
            words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
        return json.loads(self._run(words))

    def predict(self, log):
        self._run(["predict", "model.vcast", *_files(log), "-o", "values.parquet"])
        return pl.read_parquet("values.parquet")["value"].to_numpy()

    def _run(self, words):
        with pytest.raises(SystemExit) as stop:
            main(words)
        if stop.value.code:
            raise vc.ValuecastError(stop.value.code)
        return self.capsys.readouterr().out


def _files(log):
    """From a file's name, a dict of columns, or a list of those."""
    names = []
    for i, part in enumerate(log if isinstance(log, list) else [log]):
        names.append(part if isinstance(part, str) else f"log{i}.csv")
        if not isinstance(part, str):
            pl.DataFrame(part).write_csv(Path(names[-1]))
    return names


@pytest.fixture(params=["library", "command line"])
def logs(request, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Library() if request.param == "library" else CommandLine(capsys)
