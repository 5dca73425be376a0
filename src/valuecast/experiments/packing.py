"""Packing settings into SIMD lanes. The layout affects the speed, and never a result."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from valuecast.experiments.source import MAX_TARGET_ENTRIES, Source, get_row_size
from valuecast.features import FeatureMap, as_feature_map
from valuecast.learners import TD, MonteCarlo, NStepTD, TrueOnlineTD
from valuecast.learners.base import Problem
from valuecast.learners.online import OnlineLearner
from valuecast.models.linear import LinearValue
from valuecast.settings import Settings, is_package_definition
from valuecast.validation import Floats, Ints

LANE_LEARNERS = TD, TrueOnlineTD, NStepTD, MonteCarlo
WIDTHS = 4, 8, 16, 32
MAX_SHARD_ENTRIES = 2**22
"""The number of weights and feature values that one worker holds, unless one panel has more."""
MAX_SHARD_LANES = 1024
"""This bounds the time of a kernel call, which Ctrl-C cannot interrupt."""
MAX_LANE_FEATURES = 2**21
MAX_MIXED_TRACE_FEATURES = 128
"""With more features, only traces of similar length share a panel: the longest determines the
cost of applying the lazy factors, and the shortest how often that happens."""


class Variant(NamedTuple):
    """Settings that differ only in α and λ. `learner` takes the place of the model's own."""

    model: Any
    learner: Any
    indices: Sequence[int]
    step_sizes: Sequence[float]
    lams: Sequence[float]


def create_variant(model: Any, learner: Any, index: int) -> Variant:
    """The variant of one setting, for which `has_lane_kernel` is true."""
    return Variant(model, learner, [index], [learner.pace.initial], [getattr(learner, "lam", 0.0)])


def has_lane_kernel(model: Any, learner: Any) -> bool:
    """A subclass may override anything, so it is fitted separately."""
    is_scalar = isinstance(model.gamma, float | int) or np.ndim(model.gamma) == 0
    return type(model) is LinearValue and type(learner) in LANE_LEARNERS and is_scalar


@dataclass(frozen=True)
class LaneGroup:
    """Settings that one call of a rule's kernel learns, in ascending order of λ."""

    features: FeatureMap
    gamma: float
    initial_weights: Floats | None
    learner: OnlineLearner
    indices: Ints
    step_sizes: Floats
    lams: Floats
    width: int = 1

    @property
    def panel_count(self) -> int:
        return -(-len(self.indices) // self.width)

    def select_settings(self, selection: Any) -> LaneGroup:
        indices, step_sizes, lams = self.indices, self.step_sizes, self.lams
        return replace(
            self, indices=indices[selection], step_sizes=step_sizes[selection], lams=lams[selection]
        )

    def estimate_panel_seconds(self, width: int) -> float:
        """The approximate time of one step of one panel."""
        row_size, learner = get_row_size(self.features), self.learner
        lane_cost = (2 + row_size) * (1 + learner.has_trace) + 10 * learner.pace.automatic
        return 1e-9 * (4 + 0.3 * row_size + 0.12 * lane_cost * width)


def create_groups(variants: Iterable[Variant], source: Source) -> list[LaneGroup]:
    """Merge the variants that can share a kernel call, and omit those that cannot use lanes.

    Equal feature maps become one object, and their groups are adjacent.
    """
    by_features: dict[object, dict[object, list[Variant]]] = {}
    feature_keys: dict[int, object] = {}
    for variant in variants:
        model, learner = variant.model, variant.learner
        if id(model.features) not in feature_keys:
            feature_keys[id(model.features)] = _create_key(model.features)
        rule = type(learner), learner.lookahead, learner.has_trace, learner.needs_binary
        key = *rule, learner.pace[1:], float(model.gamma), _create_key(model.initial_weights)
        by_features.setdefault(feature_keys[id(model.features)], {}).setdefault(key, []).append(
            variant
        )
    groups = []
    for by_rule in by_features.values():
        first = next(iter(by_rule.values()))[0]
        features = as_feature_map(first.model.features).prepare(source.states)
        for members in by_rule.values():
            if _can_use_lanes(features, members[0].learner, source):
                groups += _split_by_trace_length(_merge_variants(members, features))
    return groups


def _create_key(value: Any) -> object:
    """Equal for objects that are certainly equal, such as the copies that `replace` makes."""
    if isinstance(value, Settings) and is_package_definition(type(value)):
        return type(value), *map(_create_key, value.get_params(deep=False).values())
    if isinstance(value, list | tuple):
        return tuple(map(_create_key, value))
    return type(value), value if isinstance(value, int | float | str) else id(value)


def _can_use_lanes(features: FeatureMap, learner: OnlineLearner, source: Source) -> bool:
    return (
        source.supports_lanes(learner)
        and (features.binary or not learner.needs_binary)
        and features.n_features <= MAX_LANE_FEATURES
        and source.scored_row_count * get_row_size(features) <= MAX_TARGET_ENTRIES
    )


def _merge_variants(members: list[Variant], features: FeatureMap) -> LaneGroup:
    model, learner = members[0][:2]
    gamma, initial_weights = float(model.gamma), None
    if model.initial_weights is not None:
        estimate = model._create_estimate(Problem(features, np.array([gamma])))
        initial_weights = estimate.copy_weights()
    indices = np.array([index for member in members for index in member.indices])
    step_sizes = np.array([alpha for member in members for alpha in member.step_sizes], float)
    lams = np.array([lam for member in members for lam in member.lams], float)
    group = LaneGroup(features, gamma, initial_weights, learner, indices, step_sizes, lams)
    return group.select_settings(lams.argsort(kind="stable")) if learner.has_trace else group


def _split_by_trace_length(group: LaneGroup) -> list[LaneGroup]:
    if group.features.n_features <= MAX_MIXED_TRACE_FEATURES or group.lams[0] == group.lams[-1]:
        return [group]
    classes = np.digitize(group.gamma * group.lams, [0.01, 0.6, 0.92, 0.985])
    return [group.select_settings(classes == value) for value in np.unique(classes)]


def select_width(group: LaneGroup, min_width: int, run_count: int, worker_count: int) -> LaneGroup:
    """The group at the width that finishes soonest. Only a single setting can have width 1."""

    def estimate_seconds(width: int) -> float:
        panel_count = -(-len(group.indices) // width)
        round_count = math.ceil(panel_count * run_count / worker_count)
        return round_count * group.estimate_panel_seconds(width)

    # With one active feature, the kernel for lanes is faster even for one setting.
    if len(group.indices) == min_width == 1 and group.features.n_active != 1:
        return group
    max_width = max(MAX_SHARD_ENTRIES // group.features.n_features, WIDTHS[0])
    return replace(group, width=min((w for w in WIDTHS if w <= max_width), key=estimate_seconds))


def estimate_step_seconds(groups: Iterable[LaneGroup]) -> float:
    return sum(group.panel_count * group.estimate_panel_seconds(group.width) for group in groups)


def split_shards(groups: list[LaneGroup], count: int, source: Source) -> list[list[LaneGroup]]:
    """At least `count` lists of equal cost, if there are enough panels. Each samples for itself."""
    entry_count = sum(group.features.n_features * len(group.indices) for group in groups)
    row_sizes = {id(group.features): get_row_size(group.features) for group in groups}
    entry_count += source.scored_row_count * (sum(row_sizes.values()) - max(row_sizes.values()))
    lane_count = sum(len(group.indices) for group in groups)
    size = max(entry_count / MAX_SHARD_ENTRIES, lane_count / MAX_SHARD_LANES)
    if (count := count * math.ceil(size / count)) == 1:
        return [groups]
    shards: dict[int, list[LaneGroup]] = {}
    shard_seconds, elapsed = estimate_step_seconds(groups) / count, 0.0
    for group in groups:
        panel_seconds = group.estimate_panel_seconds(group.width)
        midpoints = elapsed + panel_seconds * (np.arange(len(group.indices)) // group.width + 0.5)
        owners = (midpoints / shard_seconds).astype(int)
        for owner in np.unique(owners).tolist():
            shards.setdefault(owner, []).append(group.select_settings(owners == owner))
        elapsed += panel_seconds * group.panel_count
    return list(shards.values())
