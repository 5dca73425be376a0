"""Sequential tasks, in which a state's value depends on its successors."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array, diags_array

from valuecast.errors import SettingError
from valuecast.exact.mrp import MRP
from valuecast.exact.sampling import Seed, create_generator
from valuecast.validation import Floats, as_states, check_integer

MAX_STATES = 10**6
MAX_TRANSITIONS = 10**8


def random_walk(n_states: int = 1000, max_jump: int = 100) -> MRP:
    """States 1..n in a row. From the middle, jump 1 to `max_jump` states either way, uniformly.

    Passing the left edge terminates with a reward of -1, and the right edge with +1. The defaults
    are Sutton and Barto's example 9.1; `random_walk(19, 1)` is their example 7.1.

    Args:
        n_states: the number of nonterminal states.
        max_jump: the length of the longest jump.
    """
    n = check_integer(n_states, "n_states", 1, MAX_STATES)
    max_jump = check_integer(max_jump, "max_jump", 1, MAX_TRANSITIONS)
    bandwidth = min(max_jump, n - 1)
    _check_size(n, 2 * bandwidth)
    jumps = np.arange(-bandwidth, bandwidth + 1)
    probabilities = (jumps != 0) / (2 * max_jump)
    moves = diags_array(probabilities, offsets=jumps, shape=(n, n), format="csr")
    left_exits = np.maximum(max_jump - np.arange(n), 0) / (2 * max_jump)
    exits = np.column_stack([left_exits, left_exits[::-1]])
    return MRP(moves, 0.0, (n - 1) // 2, np.arange(1, n + 1), exits, exit_rewards=[-1.0, 1.0])


def boyan_chain(n_states: int = 13) -> MRP:
    """Boyan's chain: from state 12, go down 1 or 2 for a reward of -3, and from 1 to 0 for -2.

    With γ = 1, v(s) = -2s. State 0 is terminal: it counts in `n_states`, but has no row.
    """
    n = check_integer(n_states, "n_states", 3, MAX_STATES) - 1
    moves = diags_array([0.5, 0.5], offsets=[-1, -2], shape=(n, n))
    rewards = np.append(-2.0, np.full(n - 1, -3.0))
    return MRP(moves, rewards, n - 1, np.arange(1, n + 1), exits=1 - moves.sum(axis=1))


def boyan_features(states: ArrayLike) -> Floats:
    """Four hat functions, centred on states 12, 8, 4 and 0, that span the chain's values."""
    return np.maximum(1 - abs(as_states(states, 1) - [12, 8, 4, 0]) / 4, 0.0)


def random_chain(n_states: int = 50, branching: int = 3, seed: Seed = 0) -> MRP:
    """A continuing task: each state has up to `branching` successors, and a normal reward.

    One successor lies on a cycle through all the states, so that the chain is irreducible.

    Args:
        n_states: the number of states. The start distribution is uniform.
        branching: the number of successors drawn for each state.
        seed: determines the successors, their probabilities and the rewards.
    """
    n = check_integer(n_states, "n_states", 1, MAX_STATES)
    _check_size(n, check_integer(branching, "branching"))
    rng = create_generator(seed)
    successors, cycle = rng.integers(n, size=(n, branching)), rng.permutation(n)
    successors[cycle, 0] = np.roll(cycle, -1)
    probabilities = rng.dirichlet(np.ones(branching), n)
    coordinates = np.repeat(np.arange(n), branching), successors.ravel()
    moves = coo_array((probabilities.ravel(), coordinates), (n, n))
    return MRP(moves, rng.normal(size=n), np.full(n, 1 / n))


def _check_size(n_states: int, successor_count: int) -> None:
    if n_states * successor_count > MAX_TRANSITIONS:
        raise SettingError(
            t"{n_states:,} states with {successor_count:,} successors each make more than "
            t"{MAX_TRANSITIONS:,} moves. Use fewer of either.",
            code="task.too_large",
        )
