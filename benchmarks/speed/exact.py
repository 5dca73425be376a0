"""Chains with known answers: making, sampling and solving them, learning curves, and the book."""

import copy
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

import valuecast as vc
from benchmarks.peers import exact as peers
from benchmarks.speed import sweeps
from benchmarks.speed.harness import Comparison, Scaling, TimeLimit, assert_close
from valuecast.features import Aggregation, Fourier, Tiles
from valuecast.learners import TD

STEPS = 10**6
SOLVERS = {
    "SciPy, banded": peers.solve_banded,
    "NumPy, dense": peers.solve_dense,
    "SciPy, sparse LU": peers.solve_sparse_lu,
    "SciPy, BiCGSTAB": peers.solve_iteratively,
}


class Chain:
    """A chain, and the solvers that suit it."""

    def __init__(self, name, mrp, gamma, *solvers):
        self.name, self.mrp, self.gamma = name, copy.copy(mrp), gamma
        self.create_uncached = partial(copy.copy, mrp)
        self.solvers = {name: solve for name, solve in SOLVERS.items() if solve in solvers}

    def bind_solvers(self, description, *arguments):
        return {
            name: partial(description, solve, *arguments) for name, solve in self.solvers.items()
        }


def create_mrp_from_weights(weights):
    transitions = sparse.diags_array(1 / weights.sum(axis=1)) @ weights
    return vc.MRP(transitions, np.random.default_rng(0).normal(size=transitions.shape[0]), 0)


def generate_cases():
    line = sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(200, 200))
    dense_weights = np.random.default_rng(0).random((2000, 2000))
    small = Chain("19-state walk", vc.tasks.random_walk(19, 1), 1, peers.solve_dense)
    walk = Chain("1000-state walk", vc.tasks.random_walk(), 1, peers.solve_banded)
    long = Chain("100k-state walk", vc.tasks.random_walk(10**5, 10), 1, peers.solve_banded)
    wide = Chain("100k random states", vc.tasks.random_chain(10**5), 0.99, peers.solve_iteratively)
    full = Chain(
        "2,000 states, dense",
        create_mrp_from_weights(dense_weights),
        0.999,
        peers.solve_iteratively,
    )
    grid = create_mrp_from_weights(sparse.kronsum(line, line))
    grid = Chain("200 × 200 grid", grid, 0.999, peers.solve_sparse_lu, peers.solve_iteratively)

    yield from map(compare_construction, [walk, wide])
    yield from compare_sampling(walk, wide)
    yield from map(compare_values, [walk, long, wide])
    for chain in small, grid, full:  # valuecast calls the same library.
        yield replace(compare_values(chain), target_ratio=0.9)
    yield from map(compare_distribution, [walk, long, wide])
    yield from map(compare_value_error, [walk, long])
    groups = Aggregation(0, 10**5, 20)
    yield compare_analysis(walk, "10 groups", Aggregation(1, 1000, 10), 0)
    yield compare_analysis(walk, "50 tilings", Tiles(1, 1000, 5, 50), 0.9)
    yield compare_analysis(long, "Fourier", Fourier(1, 10**5, 10), 0.9)
    yield compare_analysis(wide, "20 groups", groups, 0)
    yield compare_analysis(wide, "20 groups", groups, 0.9)
    yield from compare_learning(walk.mrp)
    yield from sweeps.generate_cases()
    yield from generate_scaling_cases(walk.mrp)
    yield TimeLimit("`valuecast book`, on one core", run_book_command, 60, warm=False)


def compare_construction(chain):
    mrp = chain.mrp
    ending = (mrp.exits, mrp.exit_rewards) if mrp.exits.size else ()
    make = partial(vc.MRP, mrp.transitions, mrp.rewards, mrp.start, mrp.states, *ending)
    peer_runners = {"SciPy": partial(peers.validate_chain, mrp)}
    return Comparison(f"`MRP`, {chain.name}", lambda: make().expected_rewards, peer_runners)


def compare_sampling(walk, wide):
    def check_result(data, theirs):
        """The states are visited as often, and the mean reward and length are alike."""
        states, rewards, ends = map(np.asarray, theirs)
        assert_close(*(np.quantile(s, [0.1, 0.3, 0.7, 0.9]) for s in (data.states, states)), 0.02)
        assert_close(abs(data.rewards).mean(), abs(rewards).mean(), 0.03)
        assert_close(data.n_terminated, ends.sum(), 0.03)

    def compare_sampler(chain, note, peer_runners):
        ours = partial(chain.mrp.sample, n_steps=STEPS, seed=0)
        return Comparison(
            f"`sample` 1M steps, {chain.name}{note}", ours, peer_runners, check_result
        )

    for chain, method in (walk, "scan_unrolled"), (wide, "compare_all"):
        yield compare_sampler(
            chain, "", {"JAX": peers.compile_table_sampler(chain.mrp, STEPS, method)}
        )
    yield compare_sampler(
        walk, ", by formula", {"JAX for this walk alone": peers.compile_walk_sampler(STEPS)}
    )


def compare_values(chain):
    mrp, gamma = chain.mrp, chain.gamma
    P = mrp.transitions.toarray() if mrp.transitions.nnz == mrp.n_states**2 else mrp.transitions
    peer_runners = chain.bind_solvers(lambda solve: solve(P, gamma, mrp.expected_rewards))
    check_result = partial(assert_close, tolerance=1e-7)
    return Comparison(
        f"`values`, {chain.name}",
        lambda: chain.create_uncached().values(gamma),
        peer_runners,
        check_result,
    )


def compare_distribution(chain):
    peer_runners = chain.bind_solvers(partial(peers.compute_distribution, chain.mrp))
    if not chain.mrp.episodic:
        peer_runners = {"SciPy, power method": peer_runners.popitem()[1]}
    check_result = partial(assert_close, tolerance=1e-7)
    return Comparison(
        f"`distribution`, {chain.name}",
        lambda: chain.create_uncached().distribution(),
        peer_runners,
        check_result,
    )


def compare_value_error(chain):
    mrp = chain.mrp
    n, true_values, weights = mrp.n_states, mrp.values(1), mrp.distribution()
    w = np.linspace(-1, 1, 20)
    model = vc.LinearValue(Aggregation(1, n + 1, 20), gamma=1, initial_weights=w)

    def run_peer():
        return weights @ (true_values - w[((mrp.states[:, 0] - 1) * 20 / n).astype(int)]) ** 2

    return Comparison(
        f"`value_error`, {chain.name}", partial(mrp.value_error, model), {"NumPy": run_peer}
    )


def compare_analysis(chain, name, features, lam):
    X, gamma = features.transform(chain.mrp.states), chain.gamma

    def check_result(result, theirs):
        assert_close([X @ result.td_weights, X @ result.best_weights], theirs, 1e-5)

    def run_peer(solve):
        return peers.analyze_chain(
            chain.mrp, solve, features.transform(chain.mrp.states), gamma, lam
        )

    description = f"`analyze` λ = {lam}, {name}, {chain.name}"
    return Comparison(
        description,
        lambda: chain.create_uncached().analyze(features, gamma, lam),
        chain.bind_solvers(run_peer),
        check_result,
    )


def compare_learning(walk):
    """The two sides draw different episodes, so their mean errors are compared."""

    def create_peer_runners(*arguments, keep):
        runners = {
            mapping: peers.compile_walk_td(walk, *arguments, mapping) for mapping in ("vmap", "map")
        }
        return {
            f"JAX {mapping}, this walk alone": lambda r=r: r()[keep]
            for mapping, r in runners.items()
        }

    def check_result(ours, theirs):
        assert_close(ours.mean(axis=0), theirs.mean(axis=0), 0.1)

    groups = Aggregation(1, 1000, 20)
    for name, features, lam, alpha in (
        ("TD(0), groups", groups, 0, 0.01),
        ("TD(0.8), Fourier", Fourier(1, 1000, 10), 0.8, 1e-4),
    ):
        model = vc.LinearValue(features, TD(alpha, lam=lam), gamma=1)
        ours = partial(vc.learning_curve, model, walk, 1000, runs=20)
        peer_runners = create_peer_runners(features, lam, [alpha], 20, 1000, keep=np.s_[..., 0])
        yield Comparison(
            f"`learning_curve`, 20 × 1,000 episodes, {name}", ours, peer_runners, check_result
        )

    model, alphas = vc.LinearValue(groups, TD(), gamma=1), np.geomspace(0.003, 0.1, 10)
    for runs, n_episodes in (100, 10), (20, 1000):
        ours = partial(vc.sweep, model, {"learner__step_size": alphas}, walk, runs, n_episodes)
        peer_runners = create_peer_runners(groups, 0, alphas, runs, n_episodes, keep=np.s_[:, -1])
        description = f"`sweep`, 10 step sizes × {runs} × {n_episodes:,} episodes"
        yield Comparison(description, lambda ours=ours: ours().errors, peer_runners, check_result)


def generate_scaling_cases(walk):
    def create_analysis_factory(make, gamma):
        def prepare(n):
            mrp, groups = make(n), Aggregation(0, n, 7)
            return lambda: copy.copy(mrp).analyze(groups, gamma, 0.9)

        return prepare

    model = vc.LinearValue(Aggregation(1, 1000, 20), TD(0.01), gamma=1)
    yield Scaling("`sample`, episodes", lambda n: partial(walk.sample, n, seed=0), 5000)
    along_a_line = partial(vc.tasks.random_walk, max_jump=5)
    yield Scaling("`analyze`, states in a row", create_analysis_factory(along_a_line, 1), 10**4)
    yield Scaling(
        "`analyze`, random states", create_analysis_factory(vc.tasks.random_chain, 0.99), 10**4
    )
    curve = partial(vc.learning_curve, model, walk, every=100)
    yield Scaling("`learning_curve`, episodes", lambda n: partial(curve, n), 10**4, memory=1)


def run_book_command():
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-c", "from valuecast.cli import main; main()"]
        subprocess.run([*command, "book", "-o", directory], check=True, capture_output=True)
