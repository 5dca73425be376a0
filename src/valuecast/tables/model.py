"""A model of a log: how to read and encode it, and a forecast for each target."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from valuecast import modelfile
from valuecast.diagnostics import format_option
from valuecast.errors import SettingError
from valuecast.files import FilePath
from valuecast.modelfile import Tree, read_as
from valuecast.tables.arguments import convert_to_strings
from valuecast.tables.collector import DiagnosticCollector
from valuecast.tables.columns.types import CategoricalColumn
from valuecast.tables.encoding.encode import TableEncoder
from valuecast.tables.encoding.fingerprint import Fingerprint
from valuecast.tables.episodes.assembly import build_table
from valuecast.tables.episodes.dataset import (
    RawDataset,
    RowResults,
    load_sources,
    order_episodes,
    restore_duplicates,
)
from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.episodes.time_base import TimeBase
from valuecast.tables.formatting import map_strings
from valuecast.tables.io import RawTable, ReadOptions, Source, open_sources
from valuecast.tables.prediction.as_of import AsOfPredictor
from valuecast.tables.prediction.output import create_output
from valuecast.tables.predictors.forecast import Forecast
from valuecast.tables.predictors.protocols import PredictorStream
from valuecast.tables.reshaping.options import Reshaping
from valuecast.tables.reshaping.reshape import list_text_columns, reshape_log
from valuecast.tables.schema.input_selection import Inputs
from valuecast.tables.scoring.evaluate import evaluate_dataset
from valuecast.tables.scoring.verdict import Verdict
from valuecast.tables.streaming.replay import replay_chunk
from valuecast.tables.streaming.row_stream import RowStream
from valuecast.tables.streaming.stream import TableStream
from valuecast.tables.targets.protocols import Target
from valuecast.validation import Floats


@dataclass(frozen=True, repr=False)
class TableModel:
    """What `fit_table` returns. None of its methods changes it.

    A `source` is as for `fit_table`, and so are `ends` and the `reading` options: `missing`,
    `decimal`, `dates`, `encoding`, `sheet` and `header_line`. Notices go to the logger
    "valuecast".

    Attributes:
        forecasts: one for each signal and horizon, signal by signal.
        inputs: the `columns` that make the state, and those `left_out`, with the reasons.
        verdict: how well the procedure that fitted it did on held-out rows.
    """

    kind: ClassVar[str] = "table"

    structure: EpisodeOptions
    conventions: ReadOptions
    clock: TimeBase | None
    inputs: Inputs
    forecasts: list[Forecast]
    verdict: Verdict
    fingerprint: Fingerprint
    reshaping: Reshaping | None = None

    @property
    def gamma(self) -> Any:
        """γ, or with several questions an array of them."""
        return np.squeeze([forecast.target.gamma for forecast in self.forecasts])[()]

    def predict(self, source: Source, **options: Any) -> Floats:
        """The value of each row, in input order. Of later rows it uses only `known_ahead` columns.

        Args:
            source: the log.
            options: those of `predict_pieces`.

        Returns:
            (n,), or (n, K) for K questions.
        """
        names = [f"value{forecast.target.suffix}" for forecast in self.forecasts]
        values = self.predict_table(source, **options)[names].to_numpy(writable=True)
        return values if len(names) > 1 else values[:, 0]

    def predict_table(self, source: Source, **options: Any) -> pl.DataFrame:
        """As `predict`, but in a table.

        Args:
            source, options: as for `predict`.

        Returns:
            The episode and time columns as given, each `value`, for a signal its `average`, and
            for an undiscounted time to the end its `end_time`.
        """
        return pl.concat(self.predict_pieces(source, **options), how="vertical_relaxed")

    def predict_pieces(
        self,
        source: Source,
        *,
        keep_learning: bool = False,
        as_of: Any = None,
        ends: str | None = None,
        **reading: Any,
    ) -> Iterator[pl.DataFrame]:
        """The rows of `predict_table`, in as many tables as it takes to spare memory.

        Args:
            source, ends, reading: the log, and how to read it.
            keep_learning: whether to give the values of `learn_on`, and drop what it learned.
            as_of: a time. If given, there is one row for each episode, valued at that time.

        Yields:
            The next rows, in the order of the input.
        """
        if keep_learning and as_of is not None:
            raise SettingError(
                t"{format_option('as_of')} cannot be combined with learning. Save the model that "
                t"has learned, and then predict with it.",
                code="as_of.with_learning",
            )
        if keep_learning:
            yield self.learn_on(source, ends=ends, **reading)[0]
            return
        raw, options, diagnostics = self._load_source(source, ends, reading, needs_flags=False)
        dataset = order_episodes(raw, options, self.clock)

        def predict_chunks(tables: Iterable[EpisodeTable]) -> RowResults:
            predictors = [
                forecast.predictor.create_chunk_predictor() for forecast in self.forecasts
            ]
            for chunk in TableEncoder(self.inputs.columns).encode_chunks(tables):
                diagnostics.merge_notes(chunk.diagnostics)
                values = [predict(chunk.inputs)[0] for predict in predictors]
                yield chunk.table, create_output(chunk.table, self._targets, values)

        if as_of is None:
            yield from dataset.map_rows(predict_chunks, self.clock)
        else:
            predictor = AsOfPredictor.parse(as_of, self.clock, self.forecasts, self.conventions)
            for tables in dataset.get_chunks(self.clock).partitions:
                yield from predictor.predict_chunks(tables, self.inputs.columns, diagnostics)
        diagnostics.log_notes()

    def learn_on(
        self, source: Source, *, ends: str | None = None, **reading: Any
    ) -> tuple[pl.DataFrame, Self]:
        """Predict each row and then learn from it, in order of time. The whole log is held.

        Args:
            source, ends, reading: a log with its rewards and endings, and how to read it.

        Returns:
            A table like `predict_table`'s, and a new model that has learned from all the rows.
            That keeps the rivals and the verdict of the fit.
        """
        raw, options, diagnostics = self._load_source(source, ends, reading, needs_flags=True)
        raw_tables = raw.raw_tables or [RawTable.concatenate([*opened]) for opened in raw.sources]
        table = build_table(raw_tables, options, self.clock)
        signal_targets = [target for target in self._targets if target.signal]
        chunk = TableEncoder(self.inputs.columns, signal_targets).encode_table(table)
        stream = RowStream(self.forecasts, self.clock, True, options.is_observed_to_end)
        values = [*replay_chunk(stream, chunk, self._targets)]
        diagnostics.merge_notes(chunk.diagnostics)
        diagnostics.log_notes()
        model = self._replace_predictors(
            stream.streams, self.fingerprint.include_rows(chunk.row_hashes)
        )
        return restore_duplicates(table, create_output(table, self._targets, values)), model

    def stream(self, keep_learning: bool = False) -> TableStream[Self]:
        """Get the values of `predict` a row at a time.

        Args:
            keep_learning: whether the stream learns from each row after predicting it.

        Returns:
            An object with `push(row)`.
        """
        if self.reshaping and self.reshaping.every:
            raise SettingError(
                t"The model was fitted with {format_option('every', self.reshaping.every)}, so a "
                t"row has no value until its interval ends. Use predict, or resample the rows "
                t"yourself, for fitting too.",
                code="stream.resampled",
            )
        return TableStream(self, keep_learning)

    def evaluate(self, source: Source, *, ends: str | None = None, **reading: Any) -> Verdict:
        """Score the model and its rivals against the returns in another log.

        Args:
            source, ends, reading: a log with its rewards and endings, and how to read it.

        Returns:
            The errors, and what follows from them.
        """
        raw, options, diagnostics = self._load_source(source, ends, reading, needs_flags=True)
        dataset = order_episodes(raw, options, self.clock)
        return evaluate_dataset(
            dataset,
            options,
            self.clock,
            self.inputs.columns,
            self.forecasts,
            self.fingerprint,
            diagnostics,
        )

    def report(self, path: FilePath, source: Source = None, **options: Any) -> None:
        """Write one self-contained HTML page on how well the model does.

        Args:
            path: the page, ending in .html.
            source: a log to evaluate the model on. By default, the rows that the fit held out,
                which a model file does not keep.
            options: those of `evaluate`.
        """
        if not isinstance(path, str | Path) or Path(path).suffix.lower() not in (".html", ".htm"):
            raise SettingError(
                t'Name the page first, ending in .html: report("page.html", source).',
                code="report.invalid_path",
            )
        (self.verdict if source is None else self.evaluate(source, **options)).report(path)

    def save(self, path: FilePath) -> None:
        """Write the model, for `valuecast.load`.

        Args:
            path: the file. If writing fails, any earlier one is left as it was.
        """
        modelfile.write(path, self.to_tree())

    def to_tree(self) -> Tree:
        """The model as JSON values and arrays."""
        names = "structure", "conventions", "clock", "inputs", "fingerprint", "reshaping"
        parts = {name: (part := getattr(self, name)) and asdict(part) for name in names}
        return {
            "kind": self.kind,
            **map_strings(parts, str),
            "forecasts": [forecast.to_tree() for forecast in self.forecasts],
            "verdict": self.verdict.to_tree(),
        }

    @classmethod
    def from_tree(cls, tree: Tree, **custom: Any) -> Self:
        """The inverse of `to_tree`. `custom` gives a user's own `features` again."""
        structure = read_as(EpisodeOptions, tree["structure"])
        inputs = read_as(Inputs, tree["inputs"])
        clock = None if tree["clock"] is None else read_as(TimeBase, tree["clock"])
        forecasts = [
            Forecast.from_tree(part, len(inputs.columns), **custom) for part in tree["forecasts"]
        ]
        verdict = read_as(Verdict, tree["verdict"])
        suffixes = {forecast.target.suffix for forecast in forecasts}
        if not 0 < len(suffixes) == len(forecasts) == len(verdict.scores):
            raise ValueError("it needs one forecast and one score for each of its questions")
        if clock and not structure.time:
            raise ValueError("it has a clock, but no column for the time")
        read_options = read_as(ReadOptions, tree["conventions"])
        fingerprint = read_as(Fingerprint, tree["fingerprint"])
        reshaping = None if tree["reshaping"] is None else read_as(Reshaping, tree["reshaping"])
        return cls(
            structure, read_options, clock, inputs, forecasts, verdict, fingerprint, reshaping
        )

    def __str__(self) -> str:
        return "; ".join(score.question for score in self.verdict.scores)

    def __repr__(self) -> str:
        return f"<TableModel: {self}>"

    def _replace_predictors(
        self, streams: Sequence[PredictorStream], fingerprint: Fingerprint
    ) -> Self:
        pairs = zip(self.forecasts, streams, strict=True)
        forecasts = [replace(forecast, predictor=stream.model()) for forecast, stream in pairs]
        return replace(self, forecasts=forecasts, fingerprint=fingerprint)

    @property
    def _targets(self) -> list[Target]:
        return [forecast.target for forecast in self.forecasts]

    def _load_source(
        self, source: Source, ends: str | None, reading: Tree, needs_flags: bool
    ) -> tuple[RawDataset, EpisodeOptions, DiagnosticCollector]:
        options = replace(self.structure, ends=ends or self.structure.ends, needs_flags=needs_flags)
        self.forecasts[0].target.validate_options(options)
        reading["missing"] = (
            *self.conventions.missing,
            *convert_to_strings(reading.get("missing")),
        )
        read_options = replace(self.conventions, **reading)
        categorical = [c.name for c in self.inputs.columns if isinstance(c, CategoricalColumn)]
        diagnostics = DiagnosticCollector()
        if needs_flags and options.ends == "terminal" and not ends:
            diagnostics.add_note(
                t"Took episodes to terminate, as in training. If not, add "
                t"{format_option('ends', 'cut')}.",
                code="ends.assumed_terminal",
            )
        text_columns = list_text_columns(options, self.reshaping, categorical)
        raw = load_sources(open_sources(source, read_options, text_columns))
        raw, options, _ = reshape_log(raw, options, self.reshaping)
        return raw, options, diagnostics
