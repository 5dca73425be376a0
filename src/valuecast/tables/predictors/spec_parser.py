"""Parse feature and learner expressions, such as `tiles(x, v, tilings=8) + linear`.

They use Python's syntax, but are never evaluated.
"""

import ast
import difflib
import inspect
import re
import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from valuecast import features, learners
from valuecast.diagnostics import format_option, format_printable
from valuecast.errors import SettingError
from valuecast.features import Concat, FeatureMap, Identity, OneHot, Tiles
from valuecast.features.kernels.outliers import OUTLIER_MARGIN, find_robust_range
from valuecast.learners import Decay, Learner
from valuecast.tables.columns.types import CategoricalColumn, Column
from valuecast.tables.formatting import format_names
from valuecast.tables.io.raw_table import find_nested_columns, normalize_name
from valuecast.validation import Floats, check_number

_MAP_CLASSES: dict[str, Any] = {
    "tiles": Tiles,
    "aggregation": features.Aggregation,
    "coarse": features.Coarse,
    "rbf": features.RBF,
    "polynomial": features.Polynomial,
    "fourier": features.Fourier,
}
_MAP_OPTIONS = {
    "linear": (),
    "tiles": ("tiles", "tilings", "period", "size", "offsets"),
    "aggregation": ("bins",),
    "coarse": ("counts", "layout", "n", "seed"),
    "rbf": ("counts", "layout", "n", "seed"),
    "polynomial": ("order",),
    "fourier": ("order", "scale_steps"),
}
_LEARNER_CLASSES: dict[str, Any] = {
    "lstd": learners.LSTD,
    "td": learners.TD,
    "true-online-td": learners.TrueOnlineTD,
    "n-step-td": learners.NStepTD,
    "monte-carlo": learners.MonteCarlo,
    "swift-td": learners.SwiftTD,
}


@dataclass(frozen=True)
class Term:
    """One `name(argument, ..., option=value, ...)`."""

    name: str
    arguments: list[Any]
    options: dict[str, Any]


def parse_learner(text: str) -> Learner:
    return build_learner(parse_learner_term(text))


def parse_learner_term(text: str) -> Term:
    normalized = re.sub(r"(?<=[a-zA-Z])-(?=[a-zA-Z])", "_", text)
    terms = _parse_terms("learner", normalized, _LEARNER_CLASSES, "true-online-td(lam=0.9)")
    if len(terms) > 1:
        raise SettingError(
            t"{format_option('learner')} takes one learner, not {text:q}.", code="learner.multiple"
        )
    return terms[0]


def build_learner(term: Term) -> Learner:
    learner: Learner = _instantiate_term(_LEARNER_CLASSES[term.name], term)
    return learner


def get_option_names(term: Term) -> Collection[str]:
    """The keyword arguments that the learner or feature map `term.name` accepts."""
    if term.name in _LEARNER_CLASSES:
        return inspect.signature(_LEARNER_CLASSES[term.name]).parameters
    return _MAP_OPTIONS[term.name]


def parse_values(text: str) -> list[Any]:
    """Parse comma-separated values of an option. Raise ValueError if `text` is invalid."""
    try:
        return list(_convert_value(_parse_expression(f"[{text}]")))
    except SyntaxError, RecursionError, MemoryError:
        raise ValueError from None


def parse_features(text: str) -> list[Term]:
    terms = _parse_terms("features", text, _MAP_OPTIONS, 'tiles(x, "oil temp", tiles=8) + linear')
    for term in terms:
        _check_options(term, _MAP_OPTIONS[term.name])
    return terms


def build_features(
    terms: Sequence[Term], columns: Sequence[Column], states: Floats, scale: Any = 1.0
) -> FeatureMap:
    """Build each term over the columns that it names, or over all, with the ranges of `states`.

    `states` is standardized: each column has been divided by its `scale`.
    """
    margins = [
        np.inf if isinstance(column, CategoricalColumn) else OUTLIER_MARGIN for column in columns
    ]
    bounds = find_robust_range(states, margins)
    maps: list[FeatureMap] = []
    for term in terms:
        indices = [j for name in term.arguments for j in _find_columns(str(name), columns)]
        indices = indices or list(range(len(columns)))
        label_counts = {
            j: len(column.labels)
            for j in indices
            if isinstance(column := columns[j], CategoricalColumn)
        }
        if term.name == "linear":
            maps += _build_linear_maps([j for j in indices if j not in label_counts], label_counts)
            continue
        options, ranges = term.options | {"columns": indices}, bounds.copy()
        if term.name == "tiles":
            periods = _validate_periods(options.pop("period", 0), [columns[j] for j in indices])
            lengths = periods / np.broadcast_to(scale, len(columns))[indices]
            ranges[1, indices] = np.where(periods, ranges[0, indices] + lengths, ranges[1, indices])
            options["wrap"] = (periods > 0).tolist()
            options["integer"] = [j in label_counts for j in indices]
        elif label_counts:
            column_names = format_names(columns[j].name for j in label_counts)
            raise SettingError(
                t"{term.name} needs numbers, but {column_names} holds labels. Name its columns, "
                t"and pass categorical columns to linear or tiles.",
                code="features.categorical_column",
            )
        try:
            maps.append(_MAP_CLASSES[term.name].from_data(ranges, **options))
        except TypeError:
            option_names = format_names(term.options)
            raise SettingError(
                t"{term.name} cannot take {option_names} here.", code="features.invalid_options"
            ) from None
    return maps[0] if len(maps) == 1 else Concat(*maps)


def _validate_periods(value: Any, columns: Sequence[Column]) -> Floats:
    """A period cannot default to the range of the data: hour 23 would then equal hour 0."""
    periods = value if isinstance(value, list) else [value] * len(columns)
    if len(periods) != len(columns) or any(
        period and isinstance(column, CategoricalColumn)
        for period, column in zip(periods, columns, strict=True)
    ):
        column_names = format_names(column.name for column in columns)
        raise SettingError(
            t"Give tiles a period for each of {column_names}, with 0 for labels and for numbers "
            t"that do not wrap around, such as period=[24, 0].",
            code="features.invalid_periods",
        )
    return np.array([check_number(period, "period") for period in periods])


def _build_linear_maps(
    numeric_indices: list[int], label_counts: dict[int, int]
) -> list[FeatureMap]:
    """With only categorical columns, the one-hot features already span the intercept."""
    dense = [Identity(columns=numeric_indices, intercept=True)] if numeric_indices else []
    return [*dense, *(OneHot(count, columns=[j]) for j, count in label_counts.items())]


def _find_columns(name: str, columns: Sequence[Column]) -> list[int]:
    names = [column.name for column in columns]
    matches = (
        [name]
        if name in names
        else [other for other in names if normalize_name(other) == normalize_name(name)]
    )
    matches = matches or find_nested_columns(name, names)
    if not matches:
        raise SettingError(
            t"{format_option('features')} names {name:q}, which is not an input. The inputs are "
            t"{format_names(names, 30)}. A column that was left out can be named with "
            t"{format_option('state')}.",
            code="features.unknown_column",
        )
    return [names.index(match) for match in matches]


def _parse_terms(option: str, text: str, valid_names: Collection[str], example: str) -> list[Term]:
    try:
        terms = _convert_terms(_parse_expression(text))
    except SettingError:
        raise
    except SyntaxError, ValueError, RecursionError, MemoryError:
        raise SettingError(
            t"Cannot read {format_option(option, format_printable(text))}. An example: {example}",
            code="expression.invalid_syntax",
        ) from None
    canonical_names = {name.replace("-", ""): name for name in valid_names}
    for term in terms:
        if term.name not in canonical_names:
            matches = difflib.get_close_matches(term.name, canonical_names, n=1)
            hint = f" Did you mean {canonical_names[matches[0]]}?" if matches else ""
            choices = ", ".join(valid_names)
            raise SettingError(
                t"{format_option(option)} has no {term.name:q}.{hint} Choose from {choices}.",
                code="expression.unknown_name",
            )
    return [Term(canonical_names[term.name], term.arguments, term.options) for term in terms]


def _parse_expression(text: str) -> ast.expr:
    with warnings.catch_warnings(action="ignore"):  # Syntax warnings do not apply here.
        return ast.parse(text.strip(), mode="eval").body


def _convert_terms(node: ast.expr) -> list[Term]:
    match node:
        case ast.BinOp(left, ast.Add(), right):
            return _convert_terms(left) + _convert_terms(right)
        case ast.Name(name):
            return [Term(name.lower().replace("_", ""), [], {})]
        case ast.Call(ast.Name() as name, arguments, keywords):
            options = {str(keyword.arg): _convert_value(keyword.value) for keyword in keywords}
            return [
                Term(_convert_terms(name)[0].name, list(map(_convert_argument, arguments)), options)
            ]
    raise ValueError


def _convert_argument(node: ast.expr) -> Any:
    """A constant or a schedule, or else the text of a column name, such as obs[0] or CO(GT)."""
    text = ast.unparse(node)
    return (
        _convert_value(node)
        if isinstance(node, ast.Constant) or text.startswith("decay(")
        else text
    )


def _convert_value(node: ast.expr) -> Any:
    match node:
        case ast.Name(name):
            return {"true": True, "false": False}.get(name.lower(), name)
        case ast.List(items) | ast.Tuple(items):
            return list(map(_convert_value, items))
        case ast.Call(ast.Name("decay" | "Decay")):
            return _instantiate_term(Decay, _convert_terms(node)[0])
        case ast.Constant() | ast.UnaryOp():
            value = ast.literal_eval(node)
            if isinstance(value, str | float) or (isinstance(value, int) and abs(value) < 2**63):
                return value
    raise ValueError


def _instantiate_term(constructor: Callable[..., Any], term: Term) -> Any:
    signature = inspect.signature(constructor)
    _check_options(term, signature.parameters)
    try:
        signature.bind(*term.arguments, **term.options)
    except TypeError as cause:
        raise SettingError(t"{term.name}: {cause}.", code="expression.invalid_arguments") from None
    return constructor(*term.arguments, **term.options)


def _check_options(term: Term, valid_names: Collection[str]) -> None:
    for option_name in term.options.keys() - set(valid_names):
        choices = ", ".join(valid_names) or "none"
        raise SettingError(
            t"{term.name} has no option {option_name:q}. It has {choices}.",
            code="expression.unknown_option",
        )
