"""Limits on how much of a log is in memory at once."""

BLOCK_BYTES = 2**24
CHUNK_CELLS = 2**21
MIN_CHUNK_ROWS = 12_500
MIN_SAMPLE_ROWS = 100_000
_MIN_CELLS_PER_ROW = 8
"""A row's order, time and history take about this many cells, however few columns it has."""


def get_chunk_row_count(column_count: int) -> int:
    return max(CHUNK_CELLS // max(column_count, _MIN_CELLS_PER_ROW), MIN_CHUNK_ROWS)


def get_sample_row_count(column_count: int) -> int:
    return max(get_chunk_row_count(column_count), MIN_SAMPLE_ROWS)
