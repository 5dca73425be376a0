"""Creating targets: from the user's options, or from a model file."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

from valuecast.diagnostics import format_option
from valuecast.errors import SettingError
from valuecast.modelfile import Tree, read_as
from valuecast.tables.arguments import Name
from valuecast.tables.columns.types import NumericColumn
from valuecast.tables.episodes.options import EpisodeOptions
from valuecast.tables.episodes.time_base import TimeBase
from valuecast.tables.targets.horizons import Discount, parse_discounts
from valuecast.tables.targets.protocols import Target
from valuecast.tables.targets.reward import RewardTarget
from valuecast.tables.targets.signal import SignalTarget
from valuecast.tables.targets.time_to_end import TimeToEndTarget

_TARGET_TYPES: dict[str, type[Target]] = {
    target_type.kind: target_type for target_type in (RewardTarget, SignalTarget, TimeToEndTarget)
}


@dataclass(frozen=True)
class TargetSpec:
    """The targets as requested, before the log is read: each column at each discount."""

    target_type: type[Target]
    column_names: tuple[str, ...]
    discounts: dict[str, Discount]

    @classmethod
    def parse(
        cls,
        reward: Name | None,
        signals: Sequence[str],
        time_to_end: bool,
        gamma: Any,
        horizon: Any,
        episode_options: EpisodeOptions,
    ) -> Self:
        requested: list[tuple[type[Target], Sequence[str]]] = []
        if reward is not None:
            requested.append((RewardTarget, [str(reward)]))
        if signals:
            requested.append((SignalTarget, signals))
        if time_to_end:
            requested.append((TimeToEndTarget, []))
        if len(requested) != 1:
            raise SettingError(
                t"Ask exactly one question: {format_option('signal', 'COLUMN')} for the future of "
                t"a measurement, {format_option('reward', 'COLUMN')} for a sum of rewards, or "
                t"{format_option('time_to_end', True)}.",
                code="target.not_unique",
            )
        ((target_type, names),) = requested
        target_type.validate_options(episode_options)
        discounts = parse_discounts(gamma, horizon, target_type)
        return cls(target_type, tuple(dict.fromkeys(names)), discounts)

    def create_targets(
        self, time_base: TimeBase | None, signals: Mapping[str, NumericColumn]
    ) -> list[Target]:
        """`signals` has an entry for each of `column_names`, if the targets have signals."""
        names = self.column_names or [None]
        targets = []
        for name in names:
            for text, discount in self.discounts.items():
                suffix = f"_{name}_{text}" if name else f"_{text}"
                suffix = suffix if len(names) * len(self.discounts) > 1 else ""
                (gamma, unit), signal = discount.resolve_gamma(time_base), signals.get(name or "")
                targets.append(self.target_type(name, gamma, signal, suffix, unit))
        return targets


def serialize_target(target: Target) -> Tree:
    tree = asdict(target)
    return {"question": {"kind": target.kind, "column": tree.pop("column")}, **tree}


def restore_target(tree: Tree) -> Target:
    target_type = _TARGET_TYPES[tree["question"]["kind"]]
    stored = {name: tree[name] for name in ("gamma", "signal", "suffix", "discount_unit")}
    target = read_as(target_type, stored | {"column": tree["question"]["column"]})
    if target.has_signal != bool(target.signal):
        raise ValueError("its signal does not match its kind")
    target.validate_gamma(target.gamma)
    if target.discount_unit == "time" and not target.gamma:
        raise ValueError("its horizon is 0")
    return target
