"""The parameter grid of `valuecast sweep`: features, learners, and values of their options."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from valuecast.diagnostics import format_option, format_printable
from valuecast.errors import SettingError
from valuecast.learners import Learner
from valuecast.sweeps.run import MAX_SETTINGS
from valuecast.tables.predictors import spec_parser
from valuecast.tables.predictors.spec_parser import Term
from valuecast.validation import check_integer

_NUMBER = r"\s*(\d*\.?\d+(?:e-?\d+)?)\s*"
_RANGE = re.compile(rf"{_NUMBER}\.\.{_NUMBER}:\s*(\d{{1,4}})\s*")

type Setting = Mapping[str, Any]


@dataclass(frozen=True)
class ExpressionGrid:
    """The axis "features" or "learner", and the axes of the options that its terms accept."""

    terms: dict[str, list[Term]]
    """The parsed form of each expression."""
    values: dict[str, list[Any]]

    @classmethod
    def extract_axes(
        cls, name: str, terms: dict[str, list[Term]], axes: dict[str, list[Any]]
    ) -> Self:
        """Remove from `axes` the options that any of `terms` accepts."""
        options = [option for option in axes if option in _list_option_names(terms)]
        return cls(terms, {name: [*terms]} | {option: axes.pop(option) for option in options})

    def __iter__(self) -> Iterator[list[Term]]:
        for values in itertools.product(*self.values.values()):
            yield self.resolve_terms(dict(zip(self.values, values, strict=True)))

    def resolve_terms(self, setting: Setting) -> list[Term]:
        """The terms that `setting` selects, each with the options of `setting` that it accepts."""
        name, *options = self.values
        terms = []
        for term in self.terms[setting[name]]:
            accepted = spec_parser.get_option_names(term)
            overrides = {option: setting[option] for option in options if option in accepted}
            terms.append(replace(term, options=term.options | overrides))
        return terms


@dataclass(frozen=True)
class ParameterGrid:
    features: ExpressionGrid
    learners: ExpressionGrid

    @classmethod
    def parse(
        cls, features: dict[str, list[Term]], learners: Sequence[str], varied: Sequence[str]
    ) -> Self:
        """An option that both a learner and a feature map accept applies to the learner."""
        axes = dict(map(_parse_axis, varied))
        if len(axes) < len(varied):
            raise SettingError(
                t"{format_option('vary')} names an option twice. Give all its values at once.",
                code="vary.duplicate_option",
            )
        learner_terms = {text: [spec_parser.parse_learner_term(text)] for text in learners}
        learner_grid = ExpressionGrid.extract_axes("learner", learner_terms, axes)
        grid = cls(ExpressionGrid.extract_axes("features", features, axes), learner_grid)
        for name in axes:
            accepted = _list_option_names(features) + _list_option_names(learner_terms)
            raise SettingError(
                t"{format_option('vary')} names {name:q}, which no {format_option('features')} or "
                t"{format_option('learner')} here can take. "
                t"They take {', '.join(dict.fromkeys(accepted))}.",
                code="vary.unknown_option",
            )
        count = math.prod(map(len, grid.values.values()))
        check_integer(count, "The number of settings", maximum=MAX_SETTINGS)
        return grid

    @property
    def values(self) -> dict[str, list[Any]]:
        """All axes. Their product has the same order as that of `features` and `learners`."""
        return self.features.values | self.learners.values

    def build_learners(self) -> list[Learner]:
        return [spec_parser.build_learner(term) for (term,) in self.learners]


def _list_option_names(terms: dict[str, list[Term]]) -> list[str]:
    all_terms = itertools.chain.from_iterable(terms.values())
    return [name for term in all_terms for name in spec_parser.get_option_names(term)]


def _parse_axis(text: str) -> tuple[str, list[Any]]:
    """Parse `name=a,b,c`, or `name=low..high:count` for a geometric sequence."""
    name, _, values_text = text.partition("=")
    try:
        if match := _RANGE.fullmatch(values_text):
            sequence = np.geomspace(float(match[1]), float(match[2]), int(match[3]))
            values_text = ",".join(f"{value:.4g}" for value in sequence)
        values = spec_parser.parse_values(values_text)
    except SettingError:
        raise
    except ValueError:
        values = []
    if not values:
        raise SettingError(
            t"Cannot read {format_option('vary', format_printable(text))}. Write lam=0,0.5,0.9, "
            t"or step_size=0.001..1:8 for a geometric sequence of 8 positive numbers.",
            code="vary.invalid_syntax",
        )
    return name.strip().replace("-", "_"), values
