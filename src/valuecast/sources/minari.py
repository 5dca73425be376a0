"""Experience from a Minari dataset."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from valuecast.diagnostics import Diagnostic
from valuecast.errors import DataError, ValuecastError
from valuecast.extras import import_extra
from valuecast.features.ranges import get_space_keys
from valuecast.files import FilePath
from valuecast.progress import show_progress
from valuecast.sources.spaces import find_discrete_columns, flatten
from valuecast.trajectories import Trajectories
from valuecast.validation import as_finite


def from_minari(dataset: Any) -> Trajectories:
    """The episodes of a Minari dataset.

    A state is the observation, as `flatten` gives it, without its text entries. An episode that
    did not terminate is cut off. Nothing is downloaded, and no environment that the metadata names
    is imported or built.

    Args:
        dataset: a `MinariDataset`, its directory, or the id of a local one.

    Returns:
        Every episode, in order, without its actions.
    """
    dataset = load_dataset(dataset)
    for note in describe_text_entries(dataset):
        logging.getLogger("valuecast").warning(note)
    return Trajectories.concatenate([episode for _, episode in iterate_minari_episodes(dataset)])


def load_dataset(dataset: Any) -> Any:
    """A `MinariDataset` with episodes, from itself, its directory or its id."""
    if isinstance(dataset, str | os.PathLike):
        dataset = _open_dataset(dataset)
    if not hasattr(dataset, "iterate_episodes"):
        raise DataError(
            t"Expected a Minari dataset, its id or its directory, not {dataset!r:.200}.",
            code="minari.invalid_dataset",
        )
    if not len(dataset):
        raise DataError(t"The Minari dataset has no episodes.", code="minari.empty")
    return dataset


def describe_text_entries(dataset: Any) -> tuple[Diagnostic, ...]:
    """A note for each entry of the observations that the states leave out."""
    messages = (
        t"Left out {name:q}, because it is text."
        for name in _split_text_entries(dataset.observation_space)[1]
    )
    return tuple(Diagnostic(message, "minari.text_skipped") for message in messages)


def iterate_minari_episodes(dataset: Any) -> Iterator[tuple[int, Trajectories]]:
    """Each episode with its id, read lazily."""
    dataset = load_dataset(dataset)
    space, _ = _split_text_entries(dataset.observation_space)
    with _wrap_read_errors(dataset.id), show_progress(len(dataset), "Reading") as advance:
        for episode in dataset.iterate_episodes():
            step_count = _count_steps(dataset.storage, episode)
            yield int(episode.id), _convert_episode(episode, space, step_count)
            advance(1)


def _open_dataset(source: FilePath) -> Any:
    """The `MinariDataset` in this directory, or the local one with this id."""
    minari = import_extra("minari", "minari")
    directory = find_dataset_directory(source) or find_dataset_directory(
        minari.storage.get_dataset_path(os.fspath(source))
    )
    if not directory:
        raise DataError(
            t"{source} is neither the directory of a Minari dataset nor the id of a local one. "
            t"`minari list local` shows those, and `minari download ID` fetches one.",
            code="minari.not_found",
        )
    with _wrap_read_errors(source):
        metadata = minari.dataset.minari_storage.MinariStorage.read_raw_metadata(directory)
        _require_stored_spaces(metadata, directory)
        import_extra("h5py" if metadata["data_format"] == "hdf5" else "pyarrow", "minari")
        return minari.MinariDataset(directory)


def find_dataset_directory(path: FilePath) -> Path | None:
    """The data directory, if `path` holds a Minari dataset. Minari need not be installed."""
    directories = Path(path, "data"), Path(path)
    return next(
        (directory for directory in directories if (directory / "metadata.json").is_file()), None
    )


def _split_text_entries(space: Any, name: str = "observation") -> tuple[Any, list[str]]:
    """The space without its text entries, and their names. One with nothing else is unchanged."""
    spaces = import_extra("gymnasium", "minari").spaces
    parts, text_names = [], []
    for key in get_space_keys(space):
        part, names = _split_text_entries(space[key], f"{name}.{key}")
        if _is_text(part, spaces.Text):
            text_names.append(f"{name}.{key}")
        else:
            parts.append((key, part))
            text_names += names
    return (spaces.Dict(parts), text_names) if parts and text_names else (space, [])


def _is_text(space: Any, text_type: type) -> bool:
    keys = get_space_keys(space)
    return (
        all(_is_text(space[k], text_type) for k in keys) if keys else isinstance(space, text_type)
    )


def _require_stored_spaces(metadata: dict[str, Any], data_directory: Path) -> None:
    """Minari gets a missing space from `gymnasium.make(env_spec)`, which runs arbitrary code."""
    for key in "observation_space", "action_space":
        if key not in metadata:
            path = data_directory / "metadata.json"
            raise DataError(
                t'{path} has no "{key}", so Minari would import and run the code that its '
                t'"env_spec" names. If you trust the dataset, pass minari.MinariDataset(path) in '
                t"Python instead of the path or id.",
                code="minari.missing_space",
            )


def _count_steps(storage: Any, episode: Any) -> int:
    """How many rewards were written for the episode.

    Arrow and Parquet storage pads the rewards to the observations' length and drops the last row
    on reading, so only the episode's metadata shows a missing or surplus observation.
    """
    if storage.FORMAT == "hdf5":
        return len(episode.rewards)
    (metadata,) = storage.get_episode_metadata([episode.id])
    return int(metadata["total_steps"])


def _convert_episode(episode: Any, space: Any, step_count: int) -> Trajectories:
    name = f"Episode {episode.id}"
    states = as_finite(flatten(space, episode.observations), f"{name}: observations")
    rewards = as_finite(episode.rewards, f"{name}: rewards")
    if (observation_count := len(states)) != step_count + 1:
        raise DataError(
            t"{name} has {observation_count} observations and {step_count} rewards. It needs one "
            t"more observation than rewards: the one that its last step led to.",
            code="minari.wrong_observation_count",
        )
    truncated = np.array(episode.truncations)
    truncated[-1:] = True
    data = Trajectories.from_transitions(
        states[:-1], rewards, states[1:], episode.terminations, truncated
    )
    data.discrete_columns = find_discrete_columns(space)
    return data


@contextmanager
def _wrap_read_errors(source: FilePath) -> Iterator[None]:
    try:
        yield
    except ValuecastError:
        raise
    # Minari validates metadata with assertions, and has no decoder for a custom space.
    except (OSError, ValueError, KeyError, TypeError, AssertionError, NotImplementedError) as cause:
        raise DataError(
            t"Minari cannot read {source}: {cause!r}. Fetch it again.", code="minari.unreadable"
        ) from cause
