import json

import gymnasium
import minari
import numpy as np
import polars as pl
import pytest
from minari.data_collector import EpisodeBuffer

import valuecast as vc
from valuecast.features import Identity
from valuecast.learners import LSTD, TD
from valuecast.tables.io import sizes

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning:minari")]
ID, DIRECTORY = "drift/test-v0", "datasets/drift/test-v0"


def create_episode(rng, i):
    """One column is constant, and one has a value that would be a sentinel in a log."""
    length = int(rng.integers(1, 40))
    x, last = rng.normal(size=length + 1).cumsum(), np.arange(length) == length - 1
    with_sentinel = np.where(rng.random(length + 1) < 0.1, -200, rng.random(length + 1))
    return EpisodeBuffer(
        observations=np.column_stack([x, np.ones(length + 1), with_sentinel]),
        actions=rng.integers(2, size=length),
        rewards=x[1:],
        terminations=last & (i % 4 < 2),
        truncations=last & (i % 2 == 1),
    )


@pytest.fixture(params=["hdf5", "arrow"])
def dataset(request, run_cli, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    rng = np.random.default_rng(0)
    return minari.create_dataset_from_buffers(
        ID,
        [create_episode(rng, i) for i in range(24)],
        observation_space=gymnasium.spaces.Box(-np.inf, np.inf, (3,), np.float64),
        action_space=gymnasium.spaces.Discrete(2),
        data_format=request.param,
    )


@pytest.mark.parametrize("is_chunked", [False, True])
def test_fit_table_matches_from_minari(dataset, is_chunked, monkeypatch):
    if is_chunked:
        monkeypatch.setattr(sizes, "CHUNK_CELLS", 1)
        monkeypatch.setattr(sizes, "MIN_CHUNK_ROWS", 100)
        monkeypatch.setattr("valuecast.tables.episodes.dataset.MAX_CHUNKS_IN_MEMORY", 1)
    data = vc.from_minari(dataset)
    for source, learner in (ID, LSTD(0.5)), (DIRECTORY, TD(1e-5, lam=0.9)), (dataset, LSTD()):
        expected = vc.LinearValue(Identity(), learner, gamma=0.8).fit(data)
        model = vc.fit_table(source, gamma=0.8, features=Identity(), learner=learner)
        assert ("sample" in model.verdict.test) == is_chunked
        np.testing.assert_allclose(model.predict(source), expected.predict(data.states), 1e-8)
        assert model.evaluate(source).rmse == pytest.approx(expected.evaluate(data).rmse)


def test_commands_on_minari_need_only_gamma(dataset, run_cli):
    data = vc.from_minari(dataset)
    status, stdout, stderr = run_cli(f"fit {ID} --gamma 0.8 -o m.vcast --json")
    assert (status, stderr) == (0, "")
    result = json.loads(stdout)
    assert result["inputs"] == [f"observation[{j}]" for j in range(3)]
    assert (result["n_rows"], result["n_episodes"], result["n_terminated"]) == (
        len(data.ends),
        24,
        12,
    )
    assert run_cli(f"predict m.vcast {DIRECTORY} -o values.csv")[0] == 0
    lengths = pl.read_csv("values.csv")["episode"].rle().struct["len"]
    assert lengths.to_list() == [len(e) + (e.id % 4 >= 2) for e in dataset.iterate_episodes()]
    assert (
        run_cli(f"evaluate m.vcast {DIRECTORY}/data")[1]
        == run_cli(f"evaluate m.vcast {ID}")[1]
        != ""
    )
    for target_options in (
        "--time-to-end --ignore observation[2]",
        "--signal observation[0] --gamma 0.5",
    ):
        assert (
            "reward"
            not in json.loads(run_cli(f"fit {ID} {target_options} -o m.vcast --json")[1])["inputs"]
        )
    assert "minari list local" in run_cli("fit absent-v0 --gamma 0.9 -o m.vcast")[0]
    assert (
        "overwrite" in run_cli(f"predict m.vcast {DIRECTORY} -o {DIRECTORY}/data/metadata.json")[0]
    )


def test_fit_table_encodes_discrete_observation_for_default_features(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    rng = np.random.default_rng(0)
    rewards, states = rng.normal(size=40), rng.integers(40, size=2001)
    is_last = np.arange(2000) == 1999
    episode = EpisodeBuffer(
        observations=states,
        actions=np.zeros(2000, int),
        rewards=rewards[states[:-1]],
        terminations=is_last,
        truncations=is_last & False,
    )
    spaces = {
        "observation_space": gymnasium.spaces.Discrete(40),
        "action_space": gymnasium.spaces.Discrete(1),
    }
    dataset = minari.create_dataset_from_buffers("grid/test-v0", [episode], **spaces)
    model = vc.fit_table(dataset, gamma=0, learner="lstd")
    np.testing.assert_allclose(model.predict(dataset), rewards[states[:-1]], atol=0.01)
