"""One pass over every encoded row. It also finds an invalid cell before any learning starts."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from valuecast.automatic import Log
from valuecast.automatic.dataset import Dataset, run_on_partitions
from valuecast.returns import compute_realised_returns
from valuecast.tables.collector import DiagnosticCollector
from valuecast.tables.encoding.encode import EncodedChunk
from valuecast.tables.encoding.fingerprint import Fingerprint
from valuecast.tables.targets.protocols import Target
from valuecast.validation import Floats


class RowCounts(NamedTuple):
    row_count: int = 0
    episode_count: int = 0
    termination_count: int = 0

    @classmethod
    def from_chunk(cls, chunk: EncodedChunk) -> Self:
        """A row that two chunks share counts in the first. All targets have the same ends."""
        table, log = chunk.table, next(iter(chunk.logs.values()))
        return cls(len(table) - table.resumes, int(table.is_last.sum()), log.data.n_terminated)

    def add_counts(self, other: Self) -> Self:
        return type(self)(*map(operator.add, self, other, strict=True))


@dataclass
class DatasetStatistics:
    fingerprint: Fingerprint
    return_sums: Floats
    """The `compute_return_sums` of each target."""
    counts: RowCounts = field(default_factory=RowCounts)
    diagnostics: DiagnosticCollector = field(default_factory=DiagnosticCollector)

    def merge_statistics(self, other: Self) -> None:
        self.fingerprint = self.fingerprint.merge_with(other.fingerprint)
        self.return_sums += other.return_sums
        self.counts = self.counts.add_counts(other.counts)
        self.diagnostics.merge_notes(other.diagnostics)


def compute_statistics(
    dataset: Dataset[EncodedChunk], sample: EncodedChunk, targets: Sequence[Target]
) -> DatasetStatistics:
    """The `sample` determines the window length of the fingerprint."""
    summarize = partial(_summarize_partition, Fingerprint.from_rows(sample.row_hashes), targets)
    total = summarize([])
    for statistics in run_on_partitions(summarize, dataset.partitions, "Checking"):
        total.merge_statistics(statistics)
    return total


def compute_return_sums(log: Log, gamma: float) -> Floats:
    """Two sums whose ratio is the constant that best fits the returns that bootstrap from it."""
    observed_returns, bootstrap_discounts, _ = compute_realised_returns(log.data, gamma)
    weights = 1 - bootstrap_discounts
    return np.array([weights @ observed_returns, weights @ weights])


def _summarize_partition(
    fingerprint: Fingerprint, targets: Sequence[Target], chunks: Iterable[EncodedChunk]
) -> DatasetStatistics:
    total = DatasetStatistics(fingerprint, np.zeros((len(targets), 2)))
    for chunk in chunks:
        total.fingerprint = total.fingerprint.include_rows(chunk.row_hashes)
        total.return_sums += [
            compute_return_sums(chunk.get_log(t), t.learner_gamma) for t in targets
        ]
        total.counts = total.counts.add_counts(RowCounts.from_chunk(chunk))
        total.diagnostics.merge_notes(chunk.diagnostics)
    return total
