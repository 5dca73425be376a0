"""Kinds of user code that a sweep fingerprints. As a script, it prints their fingerprints."""

import abc
import enum
import functools
import logging
import threading
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from valuecast.features import FeatureMap
from valuecast.sweeps.fingerprint import compute_fingerprint

LOGGER, LOCK, SENTINEL = logging.getLogger("score"), threading.Lock(), object()
GENERATOR = np.random.default_rng(101)


class Mode(enum.Enum):
    ABSOLUTE = 102


class Scorer(Protocol):
    offset: float


class Base(abc.ABC):
    _weight: float = 103

    @abc.abstractmethod
    def __call__(self, model): ...

    def get_penalty(self):
        return 104 * self._weight


class Derived(Base, Scorer):
    offset: float = 105

    def __call__(self, model):
        return super().get_penalty() + self.scale + self.get_floor() + self.ceiling

    @property
    def scale(self):
        return 106

    @staticmethod
    def get_floor():
        return 107

    @functools.cached_property
    def ceiling(self):
        return 108


@dataclass
class Score:
    weight: float = 109
    offsets: list[int] = field(default_factory=lambda: [110])
    names: ClassVar[frozenset[str]] = frozenset({"a", "b", "111"})
    mode: Mode = Mode.ABSOLUTE

    def __call__(self, model):
        return 112 * self.weight


@dataclass(frozen=True, slots=True)
class SlottedScore[Value]:
    weight: Value

    def __call__(self, model):
        return 113 * self.weight


class TupleScore(NamedTuple):
    weight: float = 114

    def __call__(self, model):
        return 115 * self.weight


@dataclass(eq=False, repr=False)
class Scaled(FeatureMap):
    scale: float = 116
    n_inputs = n_features = n_dense = 1

    def fill(self, states, dense, active):
        dense[:] = states / self.scale + 117
        return 0


class Helper:
    @classmethod
    def get_offset(cls):
        return 118


def score(model):
    with LOCK:
        LOGGER.debug("scoring %s", SENTINEL)
        return GENERATOR.random() + Helper.get_offset()


OBJECTS = [Derived(), Score(), SlottedScore(119), TupleScore(), Scaled(), score]

if __name__ == "__main__":
    print(*map(compute_fingerprint, OBJECTS))
