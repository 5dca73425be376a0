"""Classification of rows as data, header, annotation or footer, by the first rows of a file."""

import re
import statistics
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import zip_longest

from valuecast.errors import DataError
from valuecast.tables.io.cells import MISSING_NUMBERS
from valuecast.tables.io.raw_table import check_column_count

type Row = Sequence[str]

COMMENT = r"#(?!\d|(?:N/A|[A-Z/0]+[!?]|#{2,})(?:[,;|\s]|$))"
"""The start of a comment, unlike the label #7, or a spreadsheet's #N/A, #DIV/0! or ####."""

_COMMENT = re.compile(COMMENT)
_WORD, _MISSING, _VALUE = -1, 0, 1
"""The classes of cells. A value is a number or a date. Their sum is values minus words."""
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*+"
_VALUE_PATTERN = re.compile(
    rf"(?:[-+−(.,]* ?\d|{_MONTH}\W+\d)(?:[\d\WeTZ]++|{_MONTH}|[ap]m|utc|gmt)*+|true|false|-?inf",
    re.I,
)
_NUMERIC_START = re.compile(r"\s*[-+]?\d")
_DATE_PART = re.compile(rf"\d[-/.]\d+[-/.]\d|\d:\d\d|{_MONTH}", re.I)
_UNIT_PATTERN = re.compile(
    r"[-=+_]+|[\[(].*[\])]|\S{0,4}[°%²³]\S{0,4}|(?![nN]/[aA])[\w^]{1,6}/[\w^]{1,6}|[CFKh]"
    r"|[µumkMh]?(s|m|g|[lL]|V|A|W|Wh|N|Nm|Pa|Hz|bar)"
    r"|(?i:deg(rees?)?[ _]?.?|rpm|ppm|psi|min|sec|(volt|amp|watt|second|meter)s?|percent)"
)
_SUMMARY_LABEL = re.compile(
    r"(?:((?:grand )?totals?|sum|summe|average|mean)|avg|median|m(?:in|ax)(?:imum)?|count"
    r"|std\W?(?:dev)?)[.:]?",
    re.I,
)


class TableHead:
    """The first rows of a file. Their second half is assumed to be data, and serves as a model."""

    def __init__(self, source: str, rows: Sequence[Row], markers: Iterable[str]) -> None:
        self._rows, self._markers = rows, {*MISSING_NUMBERS, *map(str.lower, markers)}
        self.nonempty_indices = indices = [
            i for i, row in enumerate(rows) if row and (row[0].strip() or "".join(row).strip())
        ]
        if not indices:
            raise DataError(t"{source} is empty.", code="file.empty")
        self._data_indices = _select_model_rows(rows, indices)
        self.data_rows = [self.get_row(i) for i in self._data_indices]
        self.column_count = statistics.mode(map(len, self.data_rows))
        check_column_count(source, self.column_count)
        self._columns = list(zip_longest(*self.data_rows, fillvalue=""))[: self.column_count]
        self._filled_columns = [j for j, cells in enumerate(self._columns) if any(cells)]
        self._value_columns = [j for j, c in enumerate(self._columns) if self._has_values(c)]

    def get_row(self, index: int) -> list[str]:
        return [*map(str.strip, self._rows[index])]

    @property
    def has_values(self) -> bool:
        return bool(self._value_columns)

    @property
    def has_labels_first(self) -> bool:
        """Whether a row may start with any text."""
        return 0 in self._filled_columns and 0 not in self._value_columns

    @cached_property
    def first_data_index(self) -> int:
        """The first row with values, and no words, where the model has values.

        Metadata can have those too, but then a header follows it.
        """
        indices = (i for i in self.nonempty_indices if self._is_data_row(self.get_row(i)))
        first = next(indices, self._data_indices[0])
        if self._may_be_metadata(first):
            second = next((i for i in indices if not self._may_be_metadata(i)), first)
            if set(self._classify_row(self.get_row(second - 1))) == {_WORD}:
                return second
        return first

    def find_header(self) -> tuple[int, bool]:
        """The row above the data, and whether it is a header: words, where the data has values."""
        indices = self.nonempty_indices
        if not self._value_columns:
            return max(indices[:20], key=lambda i: _count_cells(self.get_row(i))), True
        data_index = self.first_data_index
        above = (i for i in indices if i < data_index)
        word_rows = [i for i in above if _WORD in self._classify_row(self.get_row(i))]
        min_cell_count = len(self._value_columns) / 2
        if candidates := [i for i in word_rows if _count_cells(self.get_row(i)) >= min_cell_count]:
            return self._select_header(candidates) if candidates[1:] else candidates[0], True
        if _is_range_header(self.get_row(data_index), self.data_rows[-1]):
            return data_index, True
        return max(word_rows, default=-1), False

    def is_annotation(self, row: Row) -> bool:
        """Whether a row next to the data has units, types or remarks instead of readings."""
        if not self._value_columns:
            return False
        if _COMMENT.match(row[0]) and not self.has_labels_first:
            return True
        cells, classes = self._get_value_cells(row), self._classify_row(row)
        if _VALUE in classes:
            return classes.count(_WORD) > 1 and self._has_key_for_date(row)
        if any(map(_UNIT_PATTERN.fullmatch, cells)):
            return not self._has_label(row) or _WORD in classes
        words = {cell for cell, kind in zip(cells, classes, strict=True) if kind == _WORD}
        is_unlike_data = len(words) > 1 or self._date_columns or self._is_short(row)
        return bool(words and is_unlike_data and not self._has_label(row))

    def may_be_annotation(self, row: Row) -> bool:
        """A row such as "Range,10,50" may also be a data row with a corrupt time."""
        return self.is_annotation(row) or self._has_key_for_date(row)

    def starts_with_key(self, row: Row) -> bool:
        """Whether it has a word where data starts with a value: a remark, or a corrupt data row."""
        return 0 in self._value_columns and self._classify_cell(row[0]) == _WORD

    def _has_key_for_date(self, row: Row) -> bool:
        """For the first column only: in another, a word such as "ongoing" may be data."""
        has_date = self._has_date(row) or re.search(r"\d{4}|\d:\d", row[0])
        return 0 in self._date_columns and self.starts_with_key(row) and not has_date

    def is_footer(self, row: Row) -> bool:
        """Whether a nonempty row after the data is a summary or a remark."""
        if self._is_data_row(row) and (self._has_date(row) or not self.has_labels_first):
            return False
        index, text = next((j, cell) for j, cell in enumerate(row) if cell)
        if (summary := _SUMMARY_LABEL.fullmatch(text)) and not self._has_date(row):
            labels = [other[index] for other in self._rows if index < len(other)]
            is_unlikely_label = summary[1] or index in self._value_columns or len(labels) > 20
            return bool(is_unlikely_label) and labels.count(text) < 2
        is_first = index <= self._filled_columns[0]
        if is_first and self._classify_cell(text) == _WORD and self._is_short(row):
            is_phrase = len(row) < self.column_count or " " in text  # Unlike most labels.
            is_new = self._columns[index].count(text) < 2 if index < self.column_count else True
            has_no_value = _VALUE not in self._classify_row(row)
            if index in self._value_columns or (is_phrase and is_new and has_no_value):
                return self.has_values
        return self.is_annotation(row)

    def _may_be_metadata(self, index: int) -> bool:
        """Whether a row has a key in an unused column, lacks a date, or is alone in its block."""
        row = self.get_row(index)
        if row[0] and 0 not in self._filled_columns:
            return True
        if self._date_columns:
            return not self._has_date(row)
        return index < self._data_indices[0] and not any(self.get_row(index + 1))

    def _select_header(self, candidates: Sequence[int]) -> int:
        """The best row of the last block that has about one name for each column.

        A blank or short row, or one with values, ends a block.
        """
        rows = {i: self.get_row(i) for i in candidates}
        names = {i: self._find_names(row) for i, row in rows.items()}
        for i, row in rows.items():  # The corner above the times may be empty, as in pandas.
            if not row[0] and all(row[1:]) and _count_cells(rows.get(i - 1, [])) < len(row) - 1:
                names[i].add("time")
        units = {i: sum(bool(_UNIT_PATTERN.fullmatch(n)) for n in names[i]) for i in rows}
        max_name_count = max(map(len, names.values()))
        block_starts: dict[int, int] = {}
        for i, row in rows.items():
            if _VALUE not in self._classify_row(row) and not self._is_short(row):
                block_starts[i] = block_starts.get(i - 1, i)

        def score_row(i: int) -> tuple[int, ...]:
            row, row_above = rows[i], rows.get(i - 1, [])
            is_unit_row = units[i] == len(names[i]) and _count_cells(row_above) >= _count_cells(row)
            block_start = block_starts.get(i, -1) if 3 * len(names[i]) >= 2 * max_name_count else -1
            is_wide = any(row[self.column_count :])
            names_time = any(re.search("time|date", name, re.I) for name in names[i])
            fit = not is_wide, len(names[i]), -units[i], names_time
            return not is_unit_row, block_start, *fit, i

        return max(candidates, key=score_row)

    def _find_names(self, row: Row) -> set[str]:
        """The words above filled columns, other than their labels and formats such as 14n."""
        cells = ((row[j], self._columns[j]) for j in self._filled_columns if j < len(row))
        words = {c for c, column in cells if self._classify_cell(c) == _WORD and c not in column}
        return {word for word in words if not re.fullmatch(r"\d+[a-z]", word)}

    @cached_property
    def _date_columns(self) -> list[int]:
        return [j for j in self._value_columns if _is_date(max(self._columns[j][:3], key=len))]

    def _has_date(self, row: Row) -> bool:
        return any(j < len(row) and _is_date(row[j]) for j in self._date_columns)

    def _has_label(self, row: Row) -> bool:
        columns = (j for j in self._filled_columns if j not in self._value_columns and j < len(row))
        return any(row[j] and row[j] in self._columns[j] for j in columns)

    def _is_short(self, row: Row) -> bool:
        return 2 * _count_cells(row) <= len(self._filled_columns)

    def _is_data_row(self, row: Row) -> bool:
        classes, is_full = self._classify_row(row), len(row) >= self.column_count
        return is_full and _WORD not in classes and 2 * sum(classes) > len(classes)

    def _get_value_cells(self, row: Row) -> list[str]:
        return [row[j] for j in self._value_columns if j < len(row)]

    def _classify_row(self, row: Row) -> list[int]:
        return [*map(self._classify_cell, self._get_value_cells(row))]

    def _classify_cell(self, cell: str) -> int:
        if cell.lower() in self._markers:
            return _MISSING
        return _VALUE if _VALUE_PATTERN.fullmatch(cell) else _WORD

    def _has_values(self, cells: Row) -> bool:
        """Whether more cells are values than words. A few nearly always decide it."""
        score = sum(map(self._classify_cell, sample := cells[:: 1 + len(cells) // 5]))
        return (score if abs(score) == len(sample) else sum(map(self._classify_cell, cells))) > 0


def _select_model_rows(rows: Sequence[Row], indices: list[int]) -> list[int]:
    """The second half of the rows. In a short file, comments and metadata can outnumber those."""
    indices = [i for i in indices if not _COMMENT.match(rows[i][0])] or indices
    is_numeric = [bool(_NUMERIC_START.match(rows[i][0] or rows[i][1])) for i in indices]
    if 0 < (count := sum(is_numeric)) < len(indices) - 1:
        start = is_numeric.index(True)
        is_one_run = all(is_numeric[start : start + count]) and len(indices) - start < 2 * count
        above, first = (_count_values(rows[indices[k]]) for k in (start - 1, start))
        if is_one_run and (count > 5 or above == 0 < first - 1):
            indices = indices[start : start + count]
    return indices[len(indices) // 2 :][:50]


def is_value(cell: str) -> bool:
    """Whether the cell is a number, a date or a boolean."""
    return bool(_VALUE_PATTERN.fullmatch(cell))


def _is_date(cell: str) -> bool:
    return bool(_DATE_PART.search(cell) and is_value(cell))


def _count_values(row: Row) -> int:
    return sum(is_value(cell.strip()) for cell in row)


def _count_cells(row: Row) -> int:
    return sum(map(bool, row))


def _is_range_header(row: Row, data_row: Row) -> bool:
    """Whether this is the header 0, 1, 2, ... that pandas gives the columns of an array."""
    names = list(row[not row[0] :])
    is_range = len(row) > 2 and names == [str(j) for j in range(len(names))]
    return is_range and any("." in cell for cell in data_row)
