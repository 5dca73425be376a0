"""NumPy's default random stream, inside kernels.

`default_rng([seed, run])` takes longer than a short run, so kernels seed and advance the same
generator themselves: a `SeedSequence` hash, then PCG64 (O'Neill, 2014).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from valuecast.jit import helper, kernel
from valuecast.validation import Indices, Ints

type Words = NDArray[np.uint64]
"""A generator is four words: the high and low halves of its state, then of its increment."""
type Stream = tuple[np.uint64, np.uint64, np.uint64, np.uint64]

_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_POOL_SIZE = 4


def seed_generators(seed: int, runs: Sequence[int] | Ints) -> Words:
    """The generator of `default_rng([seed, run])` for each run: (len(runs), 4)."""
    seed_words = [seed >> shift & 0xFFFFFFFF for shift in range(0, seed.bit_length() or 1, 32)]
    entropy = np.array([*seed_words, 0, *[0] * (_POOL_SIZE - 1 - len(seed_words))], np.uint32)
    generators, pool = np.empty((len(runs), 4), np.uint64), np.empty(_POOL_SIZE, np.uint32)
    _seed_generators(entropy, len(seed_words), np.asarray(runs), pool, generators)
    return generators


def read_generator(bit_generator: np.random.PCG64) -> Words:
    """A copy of NumPy's generator: (1, 4)."""
    state = bit_generator.state["state"]
    return np.array([[*divmod(state["state"], 2**64), *divmod(state["inc"], 2**64)]], np.uint64)


def write_generator(bit_generator: np.random.PCG64, generator: Words) -> None:
    """Advance NumPy's generator to the state of its copy."""
    state = bit_generator.state
    state["state"]["state"] = int(generator[0, 0]) << 64 | int(generator[0, 1])
    bit_generator.state = state


@helper
def load_stream(generator: Words) -> Stream:
    """The generator's words as a tuple, which stays in registers."""
    return generator[0], generator[1], generator[2], generator[3]


@helper
def draw_bits(stream: Stream) -> tuple[Stream, np.uint64]:
    """The advanced stream, and its next 64 random bits."""
    high, low = _advance_state(*stream)
    bits, rotation = high ^ low, high >> np.uint64(58)
    rotated = bits >> rotation | bits << (-rotation & np.uint64(63))
    return (high, low, stream[2], stream[3]), rotated


@kernel
def draw_integers(generators: Words, limit: int, out: Ints) -> None:
    """Each generator's next integer below `limit`, which is at most 2³²."""
    for i in range(len(out)):
        _, bits = draw_bits(load_stream(generators[i]))
        out[i] = np.uint32(bits) * np.uint64(limit) >> np.uint64(32)


@intrinsic  # type: ignore[untyped-decorator]
def _advance_state(
    typing: Any, high: Any, low: Any, increment_high: Any, increment_low: Any
) -> Any:
    """state · multiplier + increment, modulo 2¹²⁸."""

    def build(context: Any, builder: Any, signature: Any, words: Any) -> Any:
        wide = ir.IntType(128)
        state, increment = (
            builder.or_(builder.shl(builder.zext(a, wide), wide(64)), builder.zext(b, wide))
            for a, b in (words[:2], words[2:])
        )
        state = builder.add(builder.mul(state, wide(_MULTIPLIER)), increment)
        halves = [builder.trunc(a, words[0].type) for a in (builder.lshr(state, wide(64)), state)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(types.uint64, 2)(*[types.uint64] * 4), build


@kernel
def _seed_generators(
    entropy: Indices, run_index: int, runs: Ints, pool: Indices, generators: Words
) -> None:
    one = np.uint64(1)
    for i in range(len(runs)):
        entropy[run_index], words = runs[i], generators[i]
        _mix_entropy(entropy, pool)
        constant = np.uint32(0x8B51F9DD)
        for j in range(4):
            low, constant = _hash_word(pool[2 * j % _POOL_SIZE], constant, 0x58F38DED)
            high, constant = _hash_word(pool[2 * j % _POOL_SIZE + 1], constant, 0x58F38DED)
            words[j] = np.uint64(high) << np.uint64(32) | low
        words[2], words[3] = words[2] << one | words[3] >> np.uint64(63), words[3] << one | one
        state_low = words[1] + words[3]
        state_high = words[0] + words[2] + np.uint64(state_low < words[3])
        words[0], words[1], _, _ = draw_bits((state_high, state_low, words[2], words[3]))[0]


@helper
def _mix_entropy(entropy: Indices, pool: Indices) -> None:
    constant = np.uint32(0x43B0D7E5)
    for i in range(_POOL_SIZE):
        pool[i], constant = _hash_word(entropy[i], constant, 0x931E8875)
    for source in range(len(entropy)):
        for target in range(_POOL_SIZE):
            if source != target:
                word = pool[source] if source < _POOL_SIZE else entropy[source]
                word, constant = _hash_word(word, constant, 0x931E8875)
                word = np.uint32(
                    np.uint32(0xCA01F9DD) * pool[target] - np.uint32(0x4973F715) * word
                )
                pool[target] = word ^ word >> np.uint32(16)


@helper
def _hash_word(word: np.uint32, constant: np.uint32, factor: int) -> tuple[np.uint32, np.uint32]:
    """The hash of `word`, and the constant for the next one."""
    next_constant = np.uint32(constant * np.uint32(factor))
    product = np.uint32((word ^ constant) * next_constant)
    return np.uint32(product ^ product >> np.uint32(16)), next_constant
