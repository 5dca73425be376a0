"""Data that is processed in chunks, so that it need not fit in memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from valuecast.automatic.log import Log
from valuecast.threads import get_job_limit


@dataclass(frozen=True)
class Dataset[Chunk]:
    """Independent partitions, each of which yields its chunks in order.

    A chunk that leaves an episode open ends with the row that the next chunk begins with.
    """

    partitions: Sequence[Iterable[Chunk]]
    """Each can be pickled, and iterated any number of times."""

    def __iter__(self) -> Iterator[Chunk]:
        return chain.from_iterable(self.partitions)

    def map_partitions[Result](
        self, transform: Callable[[Iterable[Chunk]], Iterable[Result]]
    ) -> Dataset[Result]:
        """A lazy dataset, which calls `transform` whenever a partition is iterated."""
        return Dataset([_MappedPartition(partition, transform) for partition in self.partitions])


@dataclass(frozen=True)
class LogDataset(Dataset[Log]):
    """All the training rows of a log, of which only a sample is in memory."""

    row_count: int
    episode_count: int


def run_on_partitions[Partition, Result](
    function: Callable[[Partition], Result], partitions: Sequence[Partition], progress_label: str
) -> Iterator[Result]:
    """The results in order. If a cluster is active, its workers take one partition each."""
    if len(partitions) == 1:
        return map(function, partitions)
    from valuecast.parallel.jobs import map_jobs  # `predict` does without joblib.

    return map_jobs(function, partitions, progress_label, get_partition_job_count())


def get_partition_job_count() -> int:
    """Without a cluster, partitions are read one at a time, which bounds the memory."""
    from valuecast.parallel.jobs import has_explicit_backend

    return get_job_limit() if has_explicit_backend() else 1


@dataclass(frozen=True)
class _MappedPartition[Chunk]:
    source: Iterable[Any]
    transform: Callable[[Iterable[Any]], Iterable[Chunk]]

    def __iter__(self) -> Iterator[Chunk]:
        return iter(self.transform(self.source))
