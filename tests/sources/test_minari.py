import json
import sys
from dataclasses import replace

import minari
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec, WrapperSpec
from minari.data_collector import EpisodeBuffer

import valuecast as vc
from tests.errors import raises_code
from tests.sources.counter import SPACE_CASES, Counter, assert_same_rows, create_expected_data
from tests.tables.logs import read_raw_table
from valuecast.sources.spaces import find_discrete_columns

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:minari")


@pytest.fixture(autouse=True)
def dataset_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    return tmp_path


def stack_observations(observations):
    first = observations[0]
    if isinstance(first, dict):
        return {
            key: stack_observations([observation[key] for observation in observations])
            for key in first
        }
    if isinstance(first, tuple):
        return tuple(map(stack_observations, zip(*observations, strict=True)))
    return np.array(observations)


def create_episode(step_count, ending, kind="box", observation_count=None):
    is_last = np.arange(step_count) == step_count - 1
    return EpisodeBuffer(
        observations=stack_observations(
            [SPACE_CASES[kind][1](t) for t in range(observation_count or step_count + 1)]
        ),
        actions=np.zeros(step_count, int),
        rewards=np.arange(1.0, step_count + 1),
        terminations=is_last & ending[0],
        truncations=is_last & ending[1],
    )


def create_dataset(episodes, kind="box", data_format="hdf5"):
    return minari.create_dataset_from_buffers(
        "counter/test-v0",
        episodes,
        observation_space=SPACE_CASES[kind][0],
        action_space=Counter.action_space,
        data_format=data_format,
    )


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_minari_readers_leave_out_text_entries_with_a_note(data_format, caplog):
    text, number = spaces.Text(20), spaces.Box(0, 99, (1,))
    space = spaces.Dict({"mission": text, "pair": spaces.Tuple([text, number]), "x": number})
    words, x = ["go"] * 21, np.arange(21, dtype=np.float32)[:, None]
    observations = {"mission": words, "pair": (words, 2 * x), "x": x}
    dataset = minari.create_dataset_from_buffers(
        "counter/text-v0",
        [replace(create_episode(20, (True, False)), observations=observations)],
        observation_space=space,
        action_space=Counter.action_space,
        data_format=data_format,
    )
    np.testing.assert_array_equal(vc.from_minari(dataset).states, x[:-1] * [2, 1])
    raw_table = read_raw_table(dataset)
    assert raw_table["observation[1]"].to_list() == [*range(20)]
    for notes in (raw_table.notices, [record.msg for record in caplog.records]):
        names = [note.parameters["name"] for note in notes]
        assert names == ["observation.mission", "observation.pair.0"]


@pytest.mark.parametrize("kind", SPACE_CASES)
def test_from_minari_declares_discrete_columns(kind):
    data = vc.from_minari(create_dataset([create_episode(3, (True, False), kind)] * 2, kind))
    assert data.discrete_columns == find_discrete_columns(SPACE_CASES[kind][0])


@pytest.mark.parametrize("kind", SPACE_CASES)
@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_from_minari_reads_every_ending_and_space(kind, data_format):
    tasks = [(3, (True, False)), (2, (False, True)), (1, (True, True)), (4, (False, False))]
    dataset = create_dataset([create_episode(*task, kind) for task in tasks], kind, data_format)
    parts = [
        create_expected_data(step_count, ending, step_count, kind) for step_count, ending in tasks
    ]
    assert_same_rows(vc.from_minari(dataset), vc.Trajectories.concatenate(parts))


def test_from_minari_accepts_id_directory_and_filtered_dataset(dataset_directory):
    dataset = create_dataset([create_episode(3, (True, False)), create_episode(2, (True, False))])
    for source in (
        "counter/test-v0",
        dataset_directory / "counter/test-v0",
        dataset_directory / "counter/test-v0/data",
    ):
        assert_same_rows(vc.from_minari(source), vc.from_minari(dataset))
    short = dataset.filter_episodes(lambda item: len(item) == 2)
    assert_same_rows(vc.from_minari(short), create_expected_data(2, (True, False), 2))


def test_from_minari_rejects_invalid_input(dataset_directory, monkeypatch):
    with raises_code(vc.DataError, "minari.not_found", source="absent-v0"):
        vc.from_minari("absent-v0")
    with raises_code(vc.DataError, "minari.invalid_dataset"):
        vc.from_minari([1])
    dataset = create_dataset(
        [create_episode(3, (True, False)), create_episode(3, (True, False), observation_count=3)]
    )
    with raises_code(
        vc.DataError,
        "minari.wrong_observation_count",
        name="Episode 1",
        observation_count=3,
        step_count=3,
    ):
        vc.from_minari(dataset)
    (dataset_directory / "counter/test-v0/data/main_data.hdf5").write_bytes(b"damaged")
    with raises_code(vc.DataError, "minari.unreadable"):
        vc.from_minari("counter/test-v0")
    monkeypatch.setitem(sys.modules, "h5py", None)
    with raises_code(ImportError, "extra.missing", name="h5py", extra="minari"):
        vc.from_minari("counter/test-v0")


@pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
@pytest.mark.parametrize("observation_count", [3, 5])
def test_from_minari_rejects_wrong_observation_count(data_format, observation_count):
    episodes = [create_episode(3, (True, False), observation_count=observation_count)]
    with raises_code(
        vc.DataError,
        "minari.wrong_observation_count",
        observation_count=observation_count,
        step_count=3,
    ):
        vc.from_minari(create_dataset(episodes, data_format=data_format))


@pytest.fixture
def write_metadata(tmp_path, monkeypatch):
    """Edits a dataset whose specs all name a module that records its import. None deletes a key."""
    create_dataset([create_episode(3, (True, False))])
    (tmp_path / "marker_env.py").write_text("from tests.sources.counter import Counter as Env\n")
    monkeypatch.syspath_prepend(tmp_path)
    wrapper = WrapperSpec("Marker", "marker_env:Env", {})
    spec = EnvSpec("Marker-v0", "marker_env:Env", additional_wrappers=(wrapper,)).to_json()
    path = tmp_path / "counter/test-v0/data/metadata.json"

    def write_changes(**changes):
        metadata = json.loads(path.read_text()) | {"env_spec": spec, "eval_env_spec": spec}
        kept = {key: value for key, value in (metadata | changes).items() if value is not None}
        path.write_text(json.dumps(kept))

    yield write_changes
    sys.modules.pop("marker_env", None)


@pytest.mark.parametrize("key", ["observation_space", "action_space"])
def test_from_minari_rejects_missing_space_without_importing_env(write_metadata, key, tmp_path):
    write_metadata(**{key: None})
    for source in "counter/test-v0", tmp_path / "counter/test-v0":
        with raises_code(vc.DataError, "minari.missing_space", key=key):
            vc.from_minari(source)
        with raises_code(vc.DataError, "minari.missing_space", key=key):
            vc.fit_table(source, gamma=0.5)
    assert "marker_env" not in sys.modules


def test_from_minari_does_not_import_env_specs(write_metadata):
    write_metadata()
    assert_same_rows(vc.from_minari("counter/test-v0"), create_expected_data(3, (True, False), 3))
    assert "marker_env" not in sys.modules


@pytest.mark.parametrize("space", [5, "null", '{"type": "marker_env:Env"}'])
def test_from_minari_rejects_malformed_space(write_metadata, space):
    write_metadata(action_space=space)
    with raises_code(vc.DataError, "minari.unreadable"):
        vc.from_minari("counter/test-v0")
    assert "marker_env" not in sys.modules
