"""Concatenation of feature maps."""

import copy
from functools import cached_property, partial
from itertools import groupby
from typing import Any, Self

import numpy as np

from valuecast.errors import SettingError
from valuecast.features.arguments import MAX_FEATURES, check_count
from valuecast.features.base import BuiltInMap, FeatureMap, Fill
from valuecast.features.custom import as_feature_map
from valuecast.features.kernels.matrices import as_positions
from valuecast.features.ranges import count_outside
from valuecast.validation import Flags, Floats, Indices, Ints


class Concat(BuiltInMap):
    """The concatenated features of several maps.

    Every map reads the whole state, so give the narrower ones their `columns`. As settings the
    maps are called `map0`, `map1` and so on: `replace(map1__tiles=4)`.

    Args:
        *maps: feature maps, or users' functions.
    """

    _is_prepared = False

    def __init__(self, *maps: Any) -> None:
        if not maps:
            raise SettingError(
                t"Concat needs one or more feature maps: Concat(a, b, ...).", code="concat.empty"
            )
        self._names = [f"map{k}" for k in range(len(maps))]
        vars(self).update(zip(self._names, maps, strict=True))
        self._derive_attributes()

    @property
    def maps(self) -> tuple[Any, ...]:
        """The maps, as they were given."""
        return tuple(getattr(self, name) for name in self._names)

    @cached_property
    def positions(self) -> Ints | None:
        return as_positions(self._segments, self.n_features)

    @property
    def runs_users_code(self) -> bool:
        return self._has_user_fill() or any(part.runs_users_code for part in self._parts)

    def prepare(self, states: Floats) -> FeatureMap:
        if self._is_prepared:
            return super().prepare(states)
        prepared = type(self)(*(copy.copy(child.prepare(states)) for child in self._children))
        prepared._is_prepared = True
        return prepared

    def get_unscaled_mask(self) -> Flags:
        return np.concatenate([part.get_unscaled_mask() for part in self._parts])

    def fill(self, states: Floats, dense: Floats, active: Indices) -> int:
        return self._fill_parts([part.fill for part in self._fused_parts], states, dense, active)

    def unchecked_fill(self) -> Fill:
        return partial(self._fill_parts, [part.unchecked_fill() for part in self._fused_parts])

    @classmethod
    def from_params(cls, params: dict[str, Any]) -> Self:
        return cls(*(params[f"map{k}"] for k in range(len(params))))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.maps))})"

    def _derive_attributes(self) -> None:
        # Copies, so that a later change to one map cannot invalidate the offsets of the others.
        self._children = [copy.copy(as_feature_map(child)) for child in self.maps]
        self._parts: list[FeatureMap] = []
        for child in self._children:
            self._parts += child._parts if isinstance(child, Concat) else [child]
        parts = self._parts
        self.binary = all(part.binary for part in parts)
        self._min_input_width = max(part._min_input_width for part in parts)
        widths = {part.n_inputs for part in parts if part.n_inputs is not None}
        if self._min_input_width > max(widths, default=self._min_input_width):
            widths.add(self._min_input_width)
        if len(widths) > 1:
            sorted_widths = sorted(widths)
            raise SettingError(
                t"These maps take states of different widths: {sorted_widths}. Each map reads "
                t"the whole state, so give a narrower one its columns=.",
                code="concat.different_widths",
            )
        self.n_inputs = max(widths, default=self.n_inputs)
        if all(hasattr(part, "n_features") for part in parts):
            self._compute_offsets()

    def _get_defaults(self) -> dict[str, Any]:  # type: ignore[override]
        return dict.fromkeys(self._names)

    def _fill_parts(self, fills: list[Fill], states: Floats, dense: Floats, active: Indices) -> int:
        total_count = max_count = 0
        for fill in fills:
            if outside_count := fill(states, dense, active):
                total_count, max_count = total_count + outside_count, max(max_count, outside_count)
        # A state may be outside several ranges, and counts once.
        if max_count in (total_count, len(states)):
            return max_count
        return max(max_count, count_outside(states, self._ranges))

    def _compute_offsets(self) -> None:
        """Compute the offsets of each part's features, in a block and in `transform`."""
        parts = self._parts
        feature_count = sum(part.n_features for part in parts)
        self.n_features = check_count(feature_count, MAX_FEATURES, "features", "Use smaller maps.")
        self.n_dense = sum(part.n_dense for part in parts)
        offset_parts, segments = [], []
        dense_start = active_start = first_feature = 0
        for part in parts:
            dense_stop, active_stop = dense_start + part.n_dense, active_start + part.n_active
            # A block numbers the later parts' dense features before this part's active ones.
            later_count = self.n_dense - dense_stop
            shift = first_feature + later_count
            offset_parts.append(
                part._copy_with(_at=dense_start, _active_at=active_start, _shift=shift)
            )
            segments.append(
                [dense_start, dense_stop, first_feature, active_start, active_stop, -later_count]
            )
            dense_start, active_start = dense_stop, active_stop
            first_feature += part.n_features
        self.n_active, self._segments = active_start, np.array(segments)
        self._fused_parts: list[FeatureMap] = []
        for fusion_key, group in groupby(offset_parts, lambda part: part._fusion_key):
            maps = list(group)
            self._fused_parts += [maps[0]._fuse_maps(maps)] if fusion_key else maps

        self.constant_index = max(
            (p._at + p.constant_index for p in offset_parts if p.constant_index >= 0), default=-1
        )
        if any(part.step_scales is not None for part in parts):
            self.step_scales = np.concatenate(
                [np.ones(p.n_dense) if p.step_scales is None else p.step_scales for p in parts]
            )
        bounds = [part.bounds for part in parts if part.bounds is not None]
        self._ranges = np.vstack([np.empty((0, 3)), *bounds])
        self.bounds = self._ranges.copy()
