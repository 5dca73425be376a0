"""Faults at the ends of episodes."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose

import valuecast as vc
from tests.errors import raises_code
from tests.sources.counter import MODES, Counter
from valuecast.features import OneHot
from valuecast.learners import LSTD, TD, MonteCarlo, NStepTD, SwiftTD, TrueOnlineTD

pytestmark = pytest.mark.slow

WHOLE_RETURN = {
    "td": partial(TD, lam=1),
    "replacing": partial(TD, lam=1, traces="replacing"),
    "true online": partial(TrueOnlineTD, lam=1),
    "monte carlo": MonteCarlo,
    "n-step": partial(NStepTD, n=5),
    "swift": partial(SwiftTD, lam=1, meta_step_size=0, bound=1),
}
"""For a step size, a learner whose target is the whole of a short return."""
every_rule = pytest.mark.parametrize("rule", WHOLE_RETURN.values(), ids=WHOLE_RETURN)
TABULAR = {"reward": "r", "gamma": 0.9, "categorical": "s", "features": "linear"}


def generate_learned_weights(model, *transitions):
    """The weights after `fit`, and after a `step` for each transition."""
    yield model.replace().fit(vc.Trajectories.from_transitions(*zip(*transitions, strict=True)))
    for transition in transitions:
        model.step(*transition)
    model.cut_off()
    yield model


@every_rule
@pytest.mark.parametrize(("flags", "target"), [((0, 1), 10), ((1, 0), 1), ((1, 1), 1)])
def test_learning_bootstraps_at_time_limit(rule, flags, target):
    blank = vc.LinearValue(OneHot(2), rule(1.0), gamma=0.9, initial_weights=[0, 10])
    for model in generate_learned_weights(blank, (0, 1, 1, *flags)):
        assert_allclose(model.weights_, [target, 10])


@pytest.mark.parametrize("method", [{}, {"learner": "lstd"}], ids=["automatic", "lstd"])
@pytest.mark.parametrize("ending", [{"ends": "cut"}, {"truncated": "last"}])
def test_fit_table_bootstraps_at_time_limit(ending, method, logs):
    row, rng = np.arange(400), np.random.default_rng(0)
    log = {"unit": row // 8, "x": rng.random(400), "r": rng.normal(1, 0.01, 400)}
    log |= {"last": row % 8 == 7, "never": row < 0}
    flags = {"terminated": "never"} if "truncated" in ending else {}
    options = {"reward": "r", "gamma": 0.9, "episode": "unit", "state": "x"}
    assert_allclose(logs.values(log, **options, **ending, **flags, **method), 10, rtol=0.05)


def test_fit_table_requires_ends_option(logs):
    with pytest.raises(vc.ValuecastError, match=r"(--ends |ends=')terminal"):
        logs.fit({"s": [0, 1, 2], "r": [1, 1, 1]}, reward="r", gamma=0.9)


@every_rule
def test_learning_applies_last_reward_to_whole_trace(rule):
    blank = vc.LinearValue(OneHot(2), rule(0.1), gamma=0.9)
    for model in generate_learned_weights(blank, (0, 0, 1, False), (1, 1, 0, True)):
        assert_allclose(model.weights_, [0.09, 0.1])


def test_fit_table_applies_last_reward_to_whole_trace(logs):
    log = {"s": ["A", "B"], "r": [0, 1]}
    values = logs.values(log, ends="terminal", learner="td(0.1, lam=1)", **TABULAR)
    assert_allclose(values, [0.09, 0.1])


@every_rule
@pytest.mark.parametrize("second", [1, 2], ids=["time limit", "seam"])
def test_learning_resets_trace_at_truncation(rule, second):
    blank = vc.LinearValue(OneHot(3), rule(0.5), gamma=0.9)
    for model in generate_learned_weights(
        blank, (0, 0, 1, False, second == 1), (second, 8, 0, True, False)
    ):
        assert_allclose(model.weights_, 4 * np.eye(3)[second], atol=1e-12)


@pytest.mark.parametrize("parted_by", ["episode", "truncated", "time", "file"])
def test_fit_table_resets_trace_at_truncation(parted_by, logs):
    row = np.arange(40)
    log = {"s": np.where(row < 20, row % 2, 2), "r": 8 * (row >= 20)}
    marks = {"episode": row // 20, "truncated": row == 19, "time": row + 100 * (row >= 20)}
    halves = [{name: column[half] for name, column in log.items()} for half in np.split(row, 2)]
    options = {"state": "s", "ends": "cut", "learner": "td(0.1, lam=1)", **TABULAR}
    if parted_by == "file":
        values = logs.values(halves, **options)
    else:
        values = logs.values(log | {"mark": marks[parted_by]}, **options, **{parted_by: "mark"})
    assert not values[:20].any()
    assert values[20:].all()


@pytest.mark.parametrize("mode", MODES, ids=lambda mode: mode.name)
@pytest.mark.parametrize("ending", [(True, False), (False, True)], ids=["end", "time limit"])
def test_learning_ignores_reset_transition(ending, mode):
    env = gymnasium.vector.SyncVectorEnv([lambda: Counter(2, ending)] * 2, autoreset_mode=mode)
    data = vc.collect(env, lambda states: np.zeros(2, int), n_steps=20, seed=0)
    rows = data.transition_rows
    assert len(rows) == 20
    assert set(zip(data.states[rows, 0], data.rewards[rows], strict=True)) == {(0, 1), (1, 2)}


@pytest.mark.parametrize("state_count", [3, 5])
def test_from_episodes_rejects_wrong_state_count(state_count):
    counts = {"state_count": state_count, "reward_count": 3}
    with raises_code(vc.DataError, "episode.wrong_state_count", index=1, **counts):
        vc.Trajectories.from_episodes([[0, 1], range(state_count)], [[1], [1, 1, 1]], True)
    with raises_code(vc.DataError, "episode.wrong_state_count", index=0, **counts):
        vc.Trajectories.from_episodes(np.zeros((2, state_count, 2)), np.zeros((2, 3)), True)


@pytest.mark.parametrize("rule", [*WHOLE_RETURN.values(), lambda _: LSTD(ridge=0)])
def test_learning_uses_one_step_episode(rule):
    for model in generate_learned_weights(
        vc.LinearValue(OneHot(1), rule(1.0), gamma=0.9), (0, 5, 0, True)
    ):
        assert_allclose(model.weights_, [5])


@pytest.mark.parametrize("method", [{}, {"learner": "lstd"}], ids=["automatic", "lstd"])
@pytest.mark.parametrize("ending", [{"terminated": "done"}, {"episode": "id", "ends": "terminal"}])
def test_fit_table_uses_one_step_episodes(ending, method, logs):
    s = np.random.default_rng(0).integers(0, 2, 100)
    log = {"id": np.arange(100), "s": s, "r": 5 * s, "done": s >= 0}
    values = logs.values(log, reward="r", gamma=0.9, state="s", **ending, **method)
    assert_allclose(values, 5 * s, atol=0.2)


def test_learning_rejects_unbounded_return():
    data = vc.Trajectories.from_episodes([[0, 1, 0]] * 8, [[1, 1]] * 8, terminated=False)
    model = vc.LinearValue(OneHot(2), LSTD(), gamma=1)
    for attempt in (
        lambda: model.fit(data),
        lambda: model.replace(gamma=[0.5, 1]).fit(data),
        lambda: vc.NeuralValue(gamma=1).fit(data),
        lambda: vc.fit_parts(model, [data, data], n_jobs=1),
        lambda: vc.sweep(model, {"learner__lam": [0, 1]}, data, n_jobs=1),
    ):
        with raises_code(vc.DataError, "return.unbounded"):
            attempt()
    with pytest.raises(vc.ValuecastError, match="gamma"):
        vc.MRP([[1.0]], [1.0], [1.0]).values(1)


@pytest.mark.parametrize("method", [{}, {"learner": "td"}, {"network": 4}], ids=str)
@pytest.mark.parametrize(
    "target_options", [{"reward": "r"}, {"signal": "r"}, {"time_to_end": True}]
)
def test_fit_table_rejects_unbounded_return(target_options, method, logs):
    log = dict(zip("xr", np.random.default_rng(0).random((2, 50)), strict=True))
    with pytest.raises(vc.ValuecastError, match=r"terminates|never ends"):
        logs.fit(log, gamma=1, ends="cut", **target_options, **method)
