"""A Minari dataset as a log, with the rows of `valuecast.from_minari`.

A terminal state has no row. The last state of a truncated episode has one, with no reward.
"""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from valuecast.tables.io.options import ReadOptions
from valuecast.tables.io.raw_table import RawTable, check_column_count
from valuecast.tables.io.sizes import get_chunk_row_count
from valuecast.trajectories import End, Trajectories

_DATASET_ID = re.compile(r"([-\w]+/)*[-\w]+-v\d+")

type _Episode = tuple[int, Trajectories]
"""An episode's ID and its rows."""


def is_minari(source: Any) -> bool:
    """Whether `source` is a dataset, its directory, or a dataset ID that is not also a path."""
    if not isinstance(source, str | os.PathLike):
        return hasattr(source, "iterate_episodes")
    path = Path(source)
    if not path.is_dir():
        return not path.exists() and bool(_DATASET_ID.fullmatch(path.as_posix()))

    from valuecast.sources.minari import find_dataset_directory  # It imports the feature maps.

    return bool(find_dataset_directory(path))


def read_minari(source: str, dataset: Any, read_options: ReadOptions) -> Iterator[RawTable]:
    from valuecast.sources import minari

    dataset, first_row_number = minari.load_dataset(dataset), 1
    notices = minari.describe_text_entries(dataset)
    for episodes in _batch_episodes(minari.iterate_minari_episodes(dataset)):
        cells = _build_frame(source, episodes)
        row_numbers = first_row_number + np.arange(cells.height)
        yield RawTable(source, "Minari dataset", cells, row_numbers, read_options, notices=notices)
        first_row_number += cells.height


def list_discrete_observations(dataset: Any, max_size: int) -> list[str]:
    """The columns that the observation space declares discrete, with up to `max_size` values."""
    from valuecast.sources.minari import iterate_minari_episodes

    return [
        f"observation[{discrete.column}]"
        for _, data in islice(iterate_minari_episodes(dataset), 1)
        for discrete in data.discrete_columns
        if discrete.size <= max_size
    ]


def _batch_episodes(episodes: Iterable[_Episode]) -> Iterator[list[_Episode]]:
    batch, row_count = [], 0
    for episode_id, data in episodes:
        batch.append((episode_id, data))
        row_count += len(data.ends)
        if row_count >= get_chunk_row_count(data.states.shape[1]):
            yield batch
            batch, row_count = [], 0
    if batch:
        yield batch


def _build_frame(source: str, episodes: list[_Episode]) -> pl.DataFrame:
    episode_ids, trajectories = zip(*episodes, strict=True)
    data = Trajectories.concatenate(trajectories)
    check_column_count(source, data.states.shape[1])
    return pl.DataFrame(
        {
            "episode": np.repeat(episode_ids, [len(episode.ends) for episode in trajectories]),
            **{f"observation[{j}]": column for j, column in enumerate(data.states.T)},
            "reward": np.where(data.ends == End.CUT_OFF, np.nan, data.rewards),
            "terminated": data.ends == End.TERMINATED,
            "truncated": data.ends == End.CUT_OFF,
        }
    )
