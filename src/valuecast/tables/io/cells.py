"""Parsing of a column as numbers, flags or labels. A cell that fails to parse is an error."""

from collections.abc import Sequence
from string.templatelib import Template
from typing import NoReturn

import numpy as np
import polars as pl

from valuecast.diagnostics import format_option, format_printable
from valuecast.tables.formatting import format_names
from valuecast.tables.io.factorization import factorize_cells
from valuecast.tables.io.numerals import (
    AMBIGUOUS_NUMBER,
    get_majority_mark,
    parse_numerals,
    restore_decimal_points,
)
from valuecast.tables.io.raw_table import RawTable, normalize_name
from valuecast.tables.io.units import infer_unit, parse_unit, strip_unit
from valuecast.validation import Flags, Floats, Ints

MISSING_LABELS = ["", "na", "n/a", "nan", "-nan", "null", "#n/a", "<na>", "nat", "\\n"]
MISSING_NUMBERS = [*MISSING_LABELS, "none", "nil", "-", "--", "?", "."]
"""Markers of missing values, in lower case. Among labels, "none" and a dash are labels too."""

_FLAG_PAIRS = [("true", "false"), ("t", "f"), ("yes", "no"), ("y", "n"), ("on", "off")]
_FLAG_PAIRS += [("wahr", "falsch"), ("vrai", "faux"), ("1", "0"), ("1.0", "0.0")]
_FLAG_VALUES = {word: float(word == pair[0]) for pair in _FLAG_PAIRS for word in pair}
_UNIT_SAMPLE_SIZE = 200


def parse_numbers(raw_table: RawTable, name: str, *, use_missing: bool = True) -> Floats:
    """The numbers, with NaN for a missing one. `use_missing` applies the option `missing`."""
    column = raw_table[name]
    markers = raw_table.read_options.missing if use_missing else ()
    if column.dtype == pl.String:
        values = _parse_text_column(raw_table, column, markers).to_numpy()
    elif column.dtype.is_temporal():
        raw_table.raise_cell_error(
            column,
            column.is_not_null(),
            lambda cell: t"{cell:q} is a date or a time, not a number.",
            code="cell.temporal",
        )
    else:
        values = column.cast(pl.Float64).to_numpy()
    if markers:
        numerals = pl.Series(markers).str.replace(",", ".")
        sentinels = parse_numerals(numerals, "point").drop_nulls().to_numpy()
        if column.dtype == pl.Float32:
            sentinels = sentinels.astype(np.float32)
        values = np.where(np.isin(values, sentinels), np.nan, values)
    if np.isinf(values).any():
        raw_table.raise_cell_error(
            column,
            np.isinf(values),
            lambda cell: t"{cell:q} is not finite. {_suggest_missing_option(cell)}",
            code="cell.not_finite",
        )
    return values


def parse_flags(raw_table: RawTable, name: str) -> Flags:
    """A mask of the true cells. A missing cell is false."""
    column = raw_table[name]
    if column.dtype != pl.String and not column.dtype.is_temporal():
        values = column.cast(pl.Float64).to_numpy()
        if ((values == 0) | (values == 1)).all():  # Much faster than a conversion to text.
            return np.asarray(values == 1)
    text = _nullify_missing(column.cast(pl.String))
    flags = _map_flag_words(text)
    if flags.null_count() > text.null_count():
        raw_table.raise_cell_error(
            column,
            flags.is_null() & text.is_not_null(),
            lambda cell: t"{cell:q} is neither true nor false. Write 1 or 0.",
            code="cell.not_boolean",
        )
    return np.asarray(flags.to_numpy() == 1)


def parse_labels(raw_table: RawTable, name: str, *, use_missing: bool = True) -> pl.Series:
    """The column as text that does not depend on the file format, with null where missing."""
    labels, indices = factorize_labels(raw_table, name, use_missing=use_missing)
    return labels.gather(indices)


def factorize_labels(
    raw_table: RawTable, name: str, *, use_missing: bool = True
) -> tuple[pl.Series, Ints]:
    """The normalized label of each distinct cell, and the index of each row among those."""
    distinct, indices = factorize_cells(raw_table[name])
    labels = distinct.cast(pl.String)
    if labels.str.contains(r"[^!-~]|\.0|e-3").any():
        labels = restore_decimal_points(labels).str.strip_chars().str.normalize("NFKC")
        labels = labels.str.replace(r"^(-?\d+)\.0+$", "$1")
    user_markers = map(str.lower, raw_table.read_options.missing)
    markers = [*MISSING_LABELS, *user_markers] if use_missing else [""]
    labels = labels.set(labels.str.to_lowercase().is_in(markers).fill_null(True), None)
    return labels, indices


def is_numeric_column(raw_table: RawTable, name: str) -> bool:
    """Whether the column is one true/false pair, or numbers, even if a few cells are not."""
    column, markers = raw_table[name], raw_table.read_options.missing
    if column.dtype != pl.String:
        return not column.dtype.is_temporal()
    sample = column.drop_nulls().sample(min(column.count(), 10_000), seed=0)
    text = _nullify_missing(sample, markers).drop_nulls()
    if _try_parse_flags(text) is not None:  # The sample may lack a rare label, so check every cell.
        distinct = _nullify_missing(column.unique(), markers).drop_nulls()
        words = set(distinct.str.to_lowercase().str.strip_suffix(".0"))
        if any(words <= set(pair) for pair in _FLAG_PAIRS):
            return True
        if words <= _FLAG_VALUES.keys():
            return False
    if _infer_column_unit(raw_table, column):
        return True
    is_number = parse_numerals(text, "point").is_not_null()
    is_number |= parse_numerals(text, "comma").is_not_null()
    distinct_number_count = text.filter(is_number).n_unique()
    return 2 * is_number.sum() > len(text) or 2 * distinct_number_count > text.n_unique()


def is_jointly_numeric(raw_tables: Sequence[RawTable], name: str) -> bool:
    """`is_numeric_column` for most rows of several tables. N in one and F in another are labels."""
    numeric_tables = (table for table in raw_tables if is_numeric_column(table, name))
    if 2 * sum(t.row_count for t in numeric_tables) < sum(t.row_count for t in raw_tables):
        return False
    require_same_unit(raw_tables, name)
    texts = [table[name].alias(name) for table in raw_tables if table[name].dtype == pl.String]
    heads = (text.drop_nulls().head(100) for text in texts)
    if len(texts) < 2 or not any(h.str.contains(r"(?i)^\s*[tfyn]\s*$").any() for h in heads):
        return True
    distinct = _nullify_missing(pl.concat(texts).unique(), raw_tables[0].read_options.missing)
    return _try_parse_flags(distinct) is not None or bool(distinct.str.contains(r"\d").any())


def find_unit(raw_table: RawTable, column: pl.Series) -> str | None:
    """The unit of a text column's numbers, if any: that of training, or else the most frequent."""
    usual_unit = raw_table.read_options.usual_units.get(normalize_name(column.name))
    return usual_unit or _infer_column_unit(raw_table, column)


def find_units(raw_table: RawTable) -> dict[str, str]:
    """For `ReadOptions.usual_units`."""
    texts = (column for column in raw_table.cells if column.dtype == pl.String)
    return {normalize_name(c.name): unit for c in texts if (unit := find_unit(raw_table, c))}


def require_same_unit(raw_tables: Sequence[RawTable], name: str) -> None:
    """Raise if the numbers of a column have different units in different tables."""
    texts = [(table, table[name]) for table in raw_tables if table[name].dtype == pl.String]
    first_unit = ""
    for raw_table, column in texts if len(texts) > 1 else ():
        unit = find_unit(raw_table, column)
        if unit and unit != (first_unit := first_unit or unit):
            _raise_other_unit(raw_table, column, column.str.contains("[1-9]"), first_unit)


def get_decimal_mark(raw_table: RawTable) -> str | None:
    """The decimal mark of most columns, if any."""
    return get_majority_mark(raw_table.decimal_marks)


def _parse_text_column(raw_table: RawTable, column: pl.Series, markers: Sequence[str]) -> pl.Series:
    mark = raw_table.read_options.decimal or raw_table.decimal_marks.get(column.name)
    if mark == "point" or (mark is None and not column.str.contains(".", literal=True).any()):
        # A cast converts nearly every cell, so only the others need to be checked.
        values = column.cast(pl.Float64, strict=False)
        if _nullify_missing(column.filter(values.is_null()).unique(), markers).is_null().all():
            return values
    text = cells = _nullify_missing(column, markers)
    if unit := find_unit(raw_table, column):
        text = _nullify_missing(strip_unit(cells, unit), markers)
    if (flags := _try_parse_flags(text)) is not None:
        return flags
    values = parse_numerals(text, mark) if mark else _parse_without_mark(raw_table, text)
    if unit:
        _require_unit(raw_table, cells, text, values, unit)
    if values.null_count() > text.null_count():
        # In a column of true/false words, the invalid cells are the other words.
        parsed = max(values, _map_flag_words(text), key=pl.Series.count)
        _raise_not_number(raw_table, cells, parsed.is_null() & text.is_not_null(), mark)
    return values


def _infer_column_unit(raw_table: RawTable, column: pl.Series) -> str | None:
    column = column.drop_nulls() if column.has_nulls() else column
    markers = {*MISSING_NUMBERS, *map(str.lower, raw_table.read_options.missing)}

    def collect_cells(rows: pl.Series) -> set[str]:
        return {text for cell in rows.to_list() if (text := cell.strip()).lower() not in markers}

    outer_cells = collect_cells(column.head(5)) | collect_cells(column.tail(5))
    if outer_cells - {"0"} and not any(map(parse_unit, outer_cells)):  # Nearly every column.
        return None
    if len(column) > _UNIT_SAMPLE_SIZE:
        column = column[np.random.default_rng(0).integers(len(column), size=_UNIT_SAMPLE_SIZE)]
    return infer_unit(collect_cells(column))


def _require_unit(
    raw_table: RawTable, cells: pl.Series, numerals: pl.Series, values: pl.Series, unit: str
) -> None:
    """Among `cells` with `unit`, a number needs it too, unless it is 0 or marked as missing."""
    is_bare = (numerals == cells).fill_null(False)
    is_invalid = values.is_null() & numerals.is_not_null()
    if is_invalid.any() and parse_unit(cells[is_invalid.arg_max() or 0]) not in (None, unit):
        _raise_other_unit(raw_table, cells, is_invalid, unit)
    lacks_unit = is_bare & (values != 0) & ~cells.is_in(raw_table.read_options.missing)
    if lacks_unit.any() and is_bare.sum() < numerals.count():
        _raise_other_unit(raw_table, cells, lacks_unit, unit)


def _raise_other_unit(
    raw_table: RawTable, cells: pl.Series, invalid_mask: pl.Series, unit: str
) -> NoReturn:
    raw_table.raise_cell_error(
        cells,
        invalid_mask.fill_null(False),
        lambda cell: (
            t"{cell:q} is not in {unit:q}, as the column's other numbers are. Convert them all to "
            t"one unit. If the column holds labels, name it in {format_option('categorical')}."
        ),
        code="cell.mixed_units",
    )


def _parse_without_mark(raw_table: RawTable, text: pl.Series) -> pl.Series:
    """A cell whose value would depend on the decimal mark is an error."""
    is_ambiguous = text.str.contains(AMBIGUOUS_NUMBER).fill_null(False)
    if is_ambiguous.any():
        raw_table.raise_cell_error(
            text,
            is_ambiguous,
            lambda cell: (
                t"{cell:q} could have a decimal mark or a thousands separator. Specify the decimal "
                t"mark: {format_option('decimal', 'point')} or {format_option('decimal', 'comma')}."
            ),
            code="decimal.ambiguous",
        )
    values = parse_numerals(text, "point")
    if values.null_count() == text.null_count():
        return values
    return min(values, parse_numerals(text, "comma"), key=pl.Series.null_count)


def _raise_not_number(
    raw_table: RawTable, text: pl.Series, invalid_mask: pl.Series, mark: str | None
) -> NoReturn:
    invalid_cells = text.filter(invalid_mask).unique(maintain_order=True)
    hints = t""
    if len(invalid_cells) > 1:
        other_cells = format_names(invalid_cells[1:], 8)
        hints += t" It also has {other_cells}."
    other_mark = "comma" if mark == "point" else "point"
    if mark and parse_numerals(invalid_cells.head(1), other_mark).count():
        hints += t" If it has a decimal {other_mark}, pass {format_option('decimal', other_mark)}."
    raw_table.raise_cell_error(
        text,
        invalid_mask,
        lambda cell: (
            t"{cell:q} is not a number. {_suggest_missing_option(cell)} If the column holds "
            t"labels, name it in {format_option('categorical')}, or else in "
            t"{format_option('ignore')}." + hints
        ),
        code="cell.not_number",
    )


def _suggest_missing_option(cell: str) -> Template:
    option = format_option("missing", format_printable(cell))
    return t"If it marks a missing value, add {option} to the options."


def _nullify_missing(column: pl.Series, markers: Sequence[str] = ()) -> pl.Series:
    """The stripped text, with null for `MISSING_NUMBERS` and `markers`."""
    text = column.str.strip_chars()
    words = text.filter(text.cast(pl.Float64, strict=False).fill_nan(None).is_null()).unique()
    is_marker = words.str.to_lowercase().is_in([*MISSING_NUMBERS, *map(str.lower, markers)])
    missing_words = words.filter(is_marker).to_list()
    return text.set(text.is_in(missing_words).fill_null(True), None) if missing_words else text


def _map_flag_words(text: pl.Series) -> pl.Series:
    """1, 0 or null. Letters of two pairs, such as N and F, are labels: only the first pair maps."""
    words = text.str.to_lowercase()
    first_letter = words.filter(words.is_in([*"tfyn"])).head(1)
    excluded = [*"yn"] if first_letter.is_in([*"tf"]).any() else [*"tf"]
    mapping = {word: value for word, value in _FLAG_VALUES.items() if word not in excluded}
    return words.replace_strict(mapping, default=None, return_dtype=pl.Float64)


def _try_parse_flags(text: pl.Series) -> pl.Series | None:
    """Ones and zeros, if every cell is true or false. A single "t" among numbers is a typo."""
    for cells in (text.head(100), text):  # Any other column nearly always fails in its head.
        flags = _map_flag_words(cells)
        if flags.null_count() > cells.null_count():
            return None
    return flags
