"""Feature maps through `transform` and `indices`, and `collect`."""

from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np
from scipy.sparse import csr_array, hstack, issparse

import valuecast as vc
from benchmarks.peers import features as peers
from benchmarks.peers.features import create_runners
from benchmarks.peers.steps import create_fourier_coders, create_rbf_encoder, create_tile_coders
from benchmarks.speed.harness import Comparison, ParallelSpeedup, Scaling, assert_close
from benchmarks.speed.workloads import compute_peer_features, create_unit_tiles
from valuecast import features as maps

MANY, DENSE, CALLS = 100_000, 4096, 500


def generate_cases():
    for part in (
        compare_sparse_maps,
        compare_dense_maps,
        compare_single_states,
        compare_collect,
        generate_scaling_cases,
    ):
        yield from part()


def generate_parallel_cases():
    for name, call, states in [
        ("4-D, 11 tilings", create_unit_tiles(4, 8, 11).indices, sample_uniform(2_000_000, 4)),
        ("4-D, order 3", maps.Fourier([0] * 4, 1, 3).transform, sample_uniform(50_000, 4)),
        (
            "12-D, 500 centres",
            maps.RBF(sample_uniform(500, 12), 1).transform,
            sample_uniform(20_000, 12),
        ),
    ]:
        description = (
            f"`{type(call.__self__).__name__}.{call.__name__}`, {len(states):,} states, {name}"
        )
        yield ParallelSpeedup(description, partial(call, states))


def sample_uniform(n, width):
    return np.random.default_rng([n, width]).random((n, width))


def assert_close_in_float32(ours, theirs):
    assert_close(ours, theirs, 1e-5)


def assert_nearly_all_equal(ours, theirs):
    """In single precision, a few states fall on the other side of an edge."""
    if issparse(ours):
        assert (ours != theirs).nnz <= 1e-3 * ours.nnz
    elif isinstance(ours, list):
        assert np.mean(list(map(np.array_equal, ours, theirs, strict=True))) > 0.99
    else:
        assert ours.shape == theirs.shape
        assert (ours != theirs).mean() < 1e-3


def assert_same_overlap(ours, theirs):
    """With another hash or other offsets, neighbours on a path must share as many tiles."""
    ours, theirs = np.array(ours), np.array(theirs)
    assert ours.shape == theirs.shape
    assert_close((ours[1:] == ours[:-1]).mean(), (theirs[1:] == theirs[:-1]).mean(), 0.05)


def sample_path(n, width):
    """A random walk in the middle of the unit cube: some peers' tilings do not overhang it."""
    walk = np.random.default_rng(n).normal(0, 0.015, (n, width)).cumsum(axis=0)
    return 0.2 + 0.6 * abs(walk % 2 - 1)


def compare_transform(name, features, states, peer_runners, check_result=assert_close_in_float32):
    description = f"`{type(features).__name__}.transform`, {name}"
    return Comparison(description, partial(features.transform, states), peer_runners, check_result)


def compare_indices(name, features, states, peer_runners, check_result=assert_nearly_all_equal):
    description = f"`{type(features).__name__}.indices`, {name}"
    return Comparison(description, partial(features.indices, states), peer_runners, check_result)


def compare_sparse_maps():
    for name, tiles, states in [
        ("2-D, 8 tilings", create_unit_tiles(2, 8, 8), sample_path(MANY, 2)),
        ("2-D, 8 tilings, 100 states", create_unit_tiles(2, 8, 8), sample_path(100, 2)),
        ("1-D, 50 tilings", create_unit_tiles(1, 5, 50), sample_path(MANY, 1)),
        (
            "4-D, 5 tilings, float32",
            create_unit_tiles(4, 6, 5),
            sample_path(MANY, 4).astype(np.float32),
        ),
        ("3-D, 7 tilings, strided", create_unit_tiles(3, 10, 7), sample_path(MANY, 6)[:, ::2]),
        ("12-D, 13 tilings, hashed", create_unit_tiles(12, 10, 13, 2**22), sample_path(MANY, 12)),
    ]:
        check_result = assert_same_overlap if tiles.size else assert_nearly_all_equal
        yield compare_indices(
            name,
            tiles,
            states,
            create_runners(partial(compute_peer_features, tiles), states),
            check_result,
        )

    states = sample_uniform(MANY, 3)
    peer_runners = create_runners(partial(peers.compute_wrapped_tiles, tiles=6, tilings=16), states)
    yield compare_indices(
        "3-D, 16 tilings, wrap", maps.Tiles([0] * 3, 1, 6, 16, True), states, peer_runners
    )
    peer_runners = create_runners(partial(peers.compute_groups, bins=20), states)
    yield compare_indices("3-D", maps.Aggregation([0] * 3, 1, 20), states, peer_runners)
    states = sample_uniform(MANY, 10)
    peer_runners = create_runners(partial(peers.compute_stripes, tiles=8, tilings=6), states)
    yield compare_indices("10 stripes", create_stripes(10), states, peer_runners)

    tiles, states = create_unit_tiles(4, 8, 11), sample_uniform(MANY, 4)
    sparse = partial(peers.convert_to_sparse, n_features=tiles.n_features)
    create_sparse_runners = partial(
        create_runners, partial(compute_peer_features, tiles), states, name=" and SciPy"
    )
    yield compare_transform(
        "4-D, 11 tilings", tiles, states, create_sparse_runners(sparse), assert_nearly_all_equal
    )
    mixed = maps.Concat(tiles, maps.Identity(4))
    peer_runners = create_sparse_runners(lambda found: hstack([sparse(found), csr_array(states)]))
    yield compare_transform(
        "those and 4 columns", mixed, states, peer_runners, assert_nearly_all_equal
    )

    numbers = np.random.default_rng(0).integers(1000, size=MANY)
    peer_runners = {"SciPy": partial(peers.convert_to_sparse, numbers[:, None], 1000)}
    yield compare_transform(
        "1,000 features", maps.OneHot(1000), numbers, peer_runners, assert_nearly_all_equal
    )


def create_stripes(width):
    return maps.Concat(*(maps.Tiles(0, 1, 8, 6, columns=j) for j in range(width)))


def compare_dense_maps():
    for kind, width, order in [
        (maps.Fourier, 1, 20),
        (maps.Fourier, 4, 3),
        (maps.Polynomial, 2, 7),
        (maps.Polynomial, 6, 2),
    ]:
        basis, states = kind([0] * width, 1, order), sample_uniform(DENSE, width)
        function = (
            partial(compute_peer_features, basis)
            if kind is maps.Fourier
            else partial(peers.compute_polynomial, order=order)
        )
        yield compare_transform(
            f"{width}-D, order {order}", basis, states, create_runners(function, states)
        )

    for width, count, radius, double in (
        (2, 50, 0.25, False),
        (12, 500, 1, False),
        (12, 500, 1, True),
    ):
        centers, states = sample_uniform(count, width), sample_uniform(DENSE, width)
        name = f"{width}-D, {count} centres{', all in float64' * double}"
        fields = partial(peers.create_field_runners, states=states, centers=centers, double=double)
        peer_runners = fields(lambda squares, xp: xp.exp(squares * (-0.5 / radius**2)))
        yield compare_transform(name, maps.RBF(centers, radius), states, peer_runners)
        peer_runners = fields(lambda squares, xp: (squares <= radius**2).astype(squares.dtype))
        yield compare_transform(
            name, maps.Coarse(centers, radius), states, peer_runners, assert_nearly_all_equal
        )
    peer_runners = peers.create_field_runners(
        lambda squares, xp: squares <= 1, states, centers, postprocess=peers.convert_to_lists
    )
    yield compare_indices("12-D, 500 centres", maps.Coarse(centers, 1), states, peer_runners)

    states = sample_uniform(DENSE, 300)
    peer_runners = create_runners(lambda s, xp: xp.hstack([s, xp.ones((len(s), 1))]), states)
    yield compare_transform(
        "300 columns and 1", maps.Identity(300, intercept=True), states, peer_runners
    )

    def compute_quadratic(states):
        return np.hstack([states, states**2])

    states = sample_uniform(MANY, 6)
    peer_runners = {"the bare function": partial(compute_quadratic, states)}
    custom = maps.Custom(compute_quadratic)
    comparison = compare_transform("a user's function", custom, states, peer_runners)
    yield replace(comparison, target_ratio=0.9)


def compare_single_states():
    def compare_calls(name, ours, peer_runners, states, check_result=assert_close):
        runners = {peer: lambda f=f: list(map(f, states)) for peer, f in peer_runners.items()}
        return Comparison(
            f"One state: {name}",
            lambda: list(map(ours, states)),
            runners,
            check_result,
            call_count=CALLS,
        )

    for name, tiles, states in [
        ("2-D, 8 tilings", create_unit_tiles(2, 8, 8), sample_path(CALLS, 2)),
        (
            "4-D, 13 tilings, float32",
            create_unit_tiles(4, 6, 13),
            sample_path(CALLS, 4).astype(np.float32),
        ),
    ]:
        peer_runners = {
            peer.split()[0]: coder.encode for peer, coder in create_tile_coders(tiles).items()
        }
        yield compare_calls(
            f"`Tiles.indices`, {name}",
            tiles.indices,
            peer_runners,
            list(states),
            assert_same_overlap,
        )

    firsts, tiling_indices = np.arange(60).reshape(10, 6) * 9, np.arange(6)

    def compute_indices(state):
        return (
            ((state * 48).astype(int).clip(0, 47)[:, None] + tiling_indices) // 6 + firsts
        ).ravel()

    yield compare_calls(
        "`Concat.indices`, 10 stripes",
        create_stripes(10).indices,
        {"NumPy": compute_indices},
        list(sample_uniform(CALLS, 10)),
    )

    def assert_same_rows(ours, theirs):
        assert_close(np.vstack(ours), theirs)

    basis, states = maps.Fourier([0] * 3, 1, 4), list(sample_uniform(CALLS, 3))
    peer_runners = {peer: coder.encode for peer, coder in create_fourier_coders(basis).items()}
    yield compare_calls(
        "`Fourier`, 3-D, order 4", basis.transform, peer_runners, states, assert_same_rows
    )

    centers = sample_uniform(100, 3)
    peer_runners = {
        "NumPy": lambda state: np.exp(-8 * np.square(state - centers).sum(axis=1)),
        "PyFixedReps": create_rbf_encoder(centers, 8**-0.5),
    }
    yield compare_calls(
        "`RBF`, 3-D, 100 centres",
        maps.RBF(centers, 0.25).transform,
        peer_runners,
        states,
        assert_same_rows,
    )


def compare_collect():
    def check_result(ours, theirs):
        assert_close(np.sort(ours.states[ours.transition_rows], axis=0), np.sort(theirs[0], axis=0))

    for name, env, policy, loop, n_steps in [
        (
            "CartPole",
            gymnasium.make("CartPole-v1"),
            lambda s: int(s[2] > 0),
            peers.collect_single,
            5000,
        ),
        (
            "64 CartPoles",
            gymnasium.make_vec("CartPole-v1", 64),
            lambda s: (s[:, 2] > 0).astype(int),
            peers.collect_vectorized,
            50_000,
        ),
    ]:
        ours, theirs = (
            partial(vc.collect, env, policy, n_steps, 0),
            partial(loop, env, policy, n_steps),
        )
        yield Comparison(
            f"`collect`, {name}, a step",
            ours,
            {"a Gymnasium loop": theirs},
            check_result,
            call_count=n_steps,
        )


def generate_scaling_cases():
    tiles, states = create_unit_tiles(4, 8, 11), sample_uniform(DENSE, 4)
    yield Scaling(
        "`Tiles.transform`, states",
        lambda n: partial(tiles.transform, sample_uniform(n, 4)),
        10_000,
    )
    yield Scaling(
        "`Tiles.indices`, hashed weights",
        lambda n: partial(create_unit_tiles(4, 8, 11, n).indices, states),
        2**22,
        1,
        1,
    )
    yield Scaling(
        "`RBF`, centres",
        lambda n: partial(maps.RBF(sample_uniform(n, 4), 0.5).transform, states),
        64,
    )
