"""The pipeline from a source to a model. This module calls its stages in order."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import Any

from valuecast import parallel
from valuecast.automatic import Log
from valuecast.automatic.dataset import Dataset, LogDataset
from valuecast.diagnostics import Diagnostic, format_option
from valuecast.errors import DataError, SettingError
from valuecast.learners import Learner
from valuecast.parallel.blas import limit_blas_threads
from valuecast.parallel.jobs import count_workers, has_explicit_backend
from valuecast.returns import has_finite_sum, require_finite_sum
from valuecast.tables.collector import DiagnosticCollector
from valuecast.tables.columns.types import CategoricalColumn
from valuecast.tables.encoding.encode import (
    EncodedChunk,
    TableEncoder,
    create_training_encoder,
    truncate_imputed_rewards,
)
from valuecast.tables.encoding.statistics import DatasetStatistics, compute_statistics
from valuecast.tables.episodes.dataset import load_sources, order_episodes
from valuecast.tables.episodes.table import EpisodeTable
from valuecast.tables.io import OpenedSource, RawTable, ReadOptions, Source, open_sources
from valuecast.tables.io.cells import find_units, get_decimal_mark
from valuecast.tables.io.sources import add_text_columns
from valuecast.tables.model import TableModel
from valuecast.tables.options import (
    FitOptions,
    list_declared_categories,
    parse_options,
    resolve_options,
)
from valuecast.tables.predictors.censoring import is_censored, require_terminations
from valuecast.tables.predictors.estimators import parse_estimator
from valuecast.tables.predictors.forecast import fit_forecast
from valuecast.tables.predictors.protocols import Estimator, TrainingSet
from valuecast.tables.reshaping.options import ColumnRoles, Reshaping
from valuecast.tables.reshaping.reshape import list_text_columns, reshape_log
from valuecast.tables.sampling.sample import draw_sample
from valuecast.tables.schema.inference import Schema, infer_schema
from valuecast.tables.schema.input_selection import list_candidate_columns
from valuecast.tables.scoring.holdout import SplitSample, score_splits
from valuecast.tables.scoring.splitters import HoldoutSplitter, Splitter
from valuecast.tables.scoring.verdict import Verdict
from valuecast.tables.targets.protocols import Target
from valuecast.threads import get_thread_count, limit_jobs, map_threads

_MAX_CONCURRENT_FITS = 4
"""Each holds its own copy of the encoded rows."""


@dataclass(frozen=True)
class TrainingData:
    """The result of the stages that do not depend on the estimator."""

    schema: Schema
    read_options: ReadOptions
    """Those that later logs are read with."""
    reshaping: Reshaping | None
    sample: EncodedChunk
    is_sampled: bool
    """Whether the log has rows outside `sample`."""
    statistics: DatasetStatistics
    training_sets: list[TrainingSet]
    diagnostics: DiagnosticCollector


def fit_table(
    source: Source,
    *,
    features: Any = None,
    learner: Learner | str | None = None,
    network: int | str | Iterable[int] | None = None,
    passes: int | None = None,
    cluster: str | None = None,
    n_jobs: int = -1,
    **options: Any,
) -> TableModel:
    """Learn a value function from a log. The keywords are the options of `valuecast fit`.

    Args:
        source: a path, a pandas, Polars or Arrow table, a Minari dataset or its id, or a list of
            those. With `episode` and `time`, they are read as one table.
        reward, signal, time_to_end: the question. Give one. There may be a list of signals.
        gamma, horizon: how far ahead to look. A horizon is in rows (50) or in time ("10h").
            With a list of them, each is asked of each signal.
        episode, time: the columns that tell episodes apart and order their rows. A pandas
            DatetimeIndex is the time by default.
        terminated, truncated: columns that are true on a row where an episode ends.
        ends: what it means when an episode's rows just run out: "terminal" or "cut".
        stop: the column of the time at which each row's interval, or the follow-up, ends.
        age: the column of each unit's age, if the log may lack its first rows.
        spacing: what a gap in time means: "regular", "scheduled" or "irregular".
        max_gap: a duration. A longer gap truncates the episode.
        pivot: the columns of tags and of values, such as "tag,value", if the log is long.
        every: the step of a regular grid to resample the log to, such as "15m".
        state, ignore: the inputs to use, or to leave out.
        known_ahead: inputs whose later values are known, and may be used: a plan, or holidays.
        categorical: columns whose numbers are only labels, or whose letter case matters.
        missing, real: further sentinels for a missing value, and numbers that are never one.
        decimal, dates, encoding, sheet, header_line: how the file is written, if ambiguous.
        features: a text such as "tiles(x, v) + linear", or a feature map. A map sees the inputs
            unscaled, in the order of `state`, with labels as 0, 1, 2, ...
        learner: a text such as "td(lam=0.9)", or a learner.
        network: the widths of a neural network's hidden layers, such as (64, 64).
        passes: how many times the learner goes through the log.
        cluster: the address of a Dask scheduler, whose workers share out the files.
        n_jobs: the most threads, or workers of a cluster, to use. -1 is all.

    Returns:
        The fitted model: without `features`, `learner` or `network`, the automatic one. Its
        `verdict` says how well the same procedure did on held-out rows. The verdict's `notices`
        are also logged as warnings.
    """
    estimator = parse_estimator(features, learner, network, passes)
    if cluster and not estimator.has_additive_statistics:
        raise SettingError(
            t"Only the sums of LSTD and of the automatic model add up over files. Leave out "
            t"{format_option('cluster')}, or use {format_option('learner', 'lstd')}.",
            code="cluster.unsupported_learner",
        )
    count_workers(n_jobs)
    # Trees can isolate any index, and a user's features choose their own encoding.
    if features is None and (learner or network) and options.get("categorical") is None:
        options["categorical"] = list_declared_categories(source)
    with limit_jobs(n_jobs), parallel.cluster(cluster) if cluster else nullcontext():
        return fit_model(prepare_training(source, **options), estimator, HoldoutSplitter())


def prepare_training(source: Source, **keywords: Any) -> TrainingData:
    """Read, order, sample and encode a log. `keywords` are the `options` of `fit_table`."""
    options = parse_options(source, **keywords)
    text_columns = list_text_columns(
        options.episodes, options.reshaping, options.inputs.categorical
    )
    return _prepare_sources(open_sources(source, options.reading, text_columns), options)


def _prepare_sources(sources: list[OpenedSource], parsed_options: FitOptions) -> TrainingData:
    diagnostics = DiagnosticCollector()
    roles = ColumnRoles(parsed_options.targets.column_names, parsed_options.inputs)
    raw, episodes, reshaping = reshape_log(
        load_sources(sources), parsed_options.episodes, parsed_options.reshaping, roles
    )
    options = resolve_options(replace(parsed_options, episodes=episodes), raw.head)
    dataset = order_episodes(raw, options.episodes, None)

    candidates = partial(list_candidate_columns, options.targets, options.inputs, options.episodes)
    sample = draw_sample(dataset, None, candidates)
    schema = infer_schema(sample, options.targets, options.inputs, diagnostics)
    columns, targets = schema.inputs.columns, schema.targets
    # Where the CSV parser took labels for numbers, 007 became 7, so read those columns again.
    converted = {name for table in sample.table.raw_tables for name in table.converted_columns}
    categorical = {column.name for column in columns if isinstance(column, CategoricalColumn)}
    if (reopened := add_text_columns(sources, converted & categorical)) != sources:
        return _prepare_sources(reopened, parsed_options)

    encoder = create_training_encoder(dataset, schema.time_base, columns, targets, options.episodes)
    encoder = replace(encoder, samples_plans=not targets[0].has_signal)
    encoded_sample = encoder.encode_table(sample.table)
    for target in targets:
        _require_learnable(target, encoded_sample.get_log(target))
    tables = None if sample.is_complete else dataset.get_chunks(schema.time_base)
    chunks = tables.map_partitions(encoder.encode_chunks) if tables else Dataset([[encoded_sample]])
    statistics = compute_statistics(chunks, encoded_sample, targets)

    diagnostics.merge_notes(statistics.diagnostics)
    if targets[0].is_time_to_event and not statistics.counts.termination_count:
        message = t"No episode terminates, so the model learns that none ever does."
        diagnostics.add_note(message, code="episode.none_terminates")
    diagnostics.log_notes()
    read_options = _derive_read_options(options.reading, raw.head, sample.table)
    training_sets = [*_create_training_sets(encoder, encoded_sample, tables, statistics)]
    is_sampled = not sample.is_complete
    return TrainingData(
        schema,
        read_options,
        reshaping,
        encoded_sample,
        is_sampled,
        statistics,
        training_sets,
        diagnostics,
    )


def fit_model(data: TrainingData, estimator: Estimator, splitter: Splitter) -> TableModel:
    """Fit each target on all rows, to be saved, and on the splits of the sample, to be scored."""
    schema, sample, training_sets = data.schema, data.sample, data.training_sets
    check_training_data(data, estimator)
    splits = [
        SplitSample(sample, schema.inputs.columns, split)
        for split in splitter.generate_splits(sample, training_sets[0].sample)
    ]
    fits = [partial(fit_forecast, estimator, training_set) for training_set in training_sets]
    tests = [
        partial(score_splits, estimator, training_set, splits) for training_set in training_sets
    ]
    # With threads of its own, the linear algebra of each fit would stall the others.
    with limit_blas_threads():
        if data.is_sampled or has_explicit_backend():  # A joblib backend belongs to this thread.
            results = [*map(call, fits), *_run_concurrently(tests)]
        else:
            results = _run_concurrently([*fits, *tests])
    forecasts, (scores, trials) = results[: len(fits)], zip(*results[len(fits) :], strict=True)

    test = "; ".join(part.split.description for part in splits)
    test += " in a sample spread over the log" * data.is_sampled
    verdict = Verdict(
        [*scores],
        *data.statistics.counts,
        test=f"{test}. The saved model is fitted on all rows.",
        notices=[*data.diagnostics],
        trials=partial(list, trials),
        **(schema.time_base.describe_spacing() if schema.time_base else {}),
    )
    return TableModel(
        sample.table.options,
        data.read_options,
        schema.time_base,
        schema.inputs,
        forecasts,
        verdict,
        data.statistics.fingerprint,
        data.reshaping,
    )


def check_training_data(data: TrainingData, estimator: Estimator) -> None:
    """Raise if too few episodes terminate, and log the notes of `estimator`."""
    require_terminations(data.schema.targets, data.statistics.counts)
    for training_set in data.training_sets:
        estimator.report_diagnostics(training_set, data.diagnostics)
    data.diagnostics.log_notes()


def _require_learnable(target: Target, log: Log) -> None:
    if not len(data := truncate_imputed_rewards(log)):
        raise DataError(
            t"There is nothing to learn from: no row is followed by another, with its outcome, in "
            t"the same episode. Check {format_option('episode')} and {format_option('time')}.",
            code="data.no_transitions",
        )
    if target.is_time_to_event and not data.rewards.any():
        raise DataError(
            t"No time passes in any episode. If each has one row, give its start with "
            t"{format_option('time')} and its end with {format_option('stop')}. For a column of "
            t"durations, add a column of zeros as the start.",
            code="episode.no_duration",
        )
    remedy = Diagnostic(
        t"Mark real ends with {format_option('terminated')} or {format_option('ends', 'terminal')}"
        t", or give a {format_option('horizon')} or a lower {format_option('gamma')}."
    )
    require_finite_sum(has_finite_sum(data, target.learner_gamma), remedy)


def _derive_read_options(given: ReadOptions, head: RawTable, table: EpisodeTable) -> ReadOptions:
    """Training's decimal mark, date order and units decide ambiguous cases in later logs."""
    date_order = table.parsed_times.date_order if table.parsed_times else None
    date_order = head.read_options.usual_dates or date_order  # That of a resampled source.
    decimal = given.decimal or get_decimal_mark(head)
    return ReadOptions(
        given.missing, usual_decimal=decimal, usual_dates=date_order, usual_units=find_units(head)
    )


def _create_training_sets(
    encoder: TableEncoder,
    sample: EncodedChunk,
    tables: Dataset[EpisodeTable] | None,
    statistics: DatasetStatistics,
) -> Iterator[TrainingSet]:
    columns, counts = encoder.columns, statistics.counts
    for target, sums in zip(encoder.targets, statistics.return_sums, strict=True):
        log, dataset = sample.get_log(target), None
        if tables:
            logs = tables.map_partitions(partial(encoder.encode_logs, target))
            dataset = LogDataset(logs.partitions, counts.row_count, counts.episode_count)
        yield TrainingSet(target, columns, log, dataset, sums, is_censored(target, log, counts))


def _run_concurrently(jobs: Iterable[Callable[[], Any]]) -> list[Any]:
    with limit_jobs(min(get_thread_count(), _MAX_CONCURRENT_FITS)):
        return map_threads(call, jobs, progress_label="Fitting")
