"""Writers of CSV and Parquet files."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import polars as pl

from valuecast.errors import SettingError
from valuecast.files import FilePath, create_temporary_directory, open_atomically

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^ *[-+]?[\d.,]+([eE][-+]?\d+)? *$"


def write_table(chunks: Iterable[pl.DataFrame], path: FilePath) -> None:
    """Write Parquet if `path` ends in .parquet, and else CSV."""
    if (suffix := Path(path).suffix.lower()) in (".xlsx", ".xls", ".json", ".jsonl", ".gz", ".zip"):
        raise SettingError(
            t"Cannot write a {suffix} file. End the name in .csv or .parquet.",
            code="output.unsupported_format",
        )
    with open_atomically(path) as file:
        if suffix == ".parquet":
            file.writelines(_encode_parquet(chunks))
        else:
            write_csv(chunks, file)


def write_csv(chunks: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    """Python writes the bytes, so that a full disk or a closed pipe raises the usual `OSError`."""
    for index, rows in enumerate(rows for chunk in chunks for rows in chunk.iter_slices(200_000)):
        names = _escape_formulas(pl.Series(rows.columns))
        columns = (_escape_formulas(c) if c.dtype == pl.String else c for c in rows)
        escaped = pl.DataFrame(dict(zip(names, columns, strict=True)))
        file.write(escaped.write_csv(include_header=index == 0).encode())


def _encode_parquet(chunks: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    """The chunks are spilled to disk first, since a later one may widen the type of a column."""
    with create_temporary_directory() as directory:
        scans, merged_path = [], Path(directory, "merged")
        try:
            for index, chunk in enumerate(chunks):
                chunk.write_parquet(path := Path(directory, str(index)), compression="lz4")
                scans.append(pl.scan_parquet(path, glob=False))
            pl.concat(scans, how="vertical_relaxed").sink_parquet(merged_path)
        except pl.exceptions.PolarsError as cause:
            raise OSError(str(cause).partition("\n")[0]) from None
        with merged_path.open("rb") as file:
            yield from iter(lambda: file.read(2**20), b"")


def _escape_formulas(cells: pl.Series) -> pl.Series:
    """A leading apostrophe prevents a spreadsheet from evaluating a cell as a formula."""
    is_formula = cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)
    return ("'" + cells).zip_with(is_formula.fill_null(False), cells)
