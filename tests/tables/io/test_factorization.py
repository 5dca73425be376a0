import numpy as np
import polars as pl
import pytest

from valuecast.tables.io.factorization import factorize_cells


@pytest.mark.parametrize("distinct_count", [1, 5, 20_000])
@pytest.mark.parametrize("dtype", [pl.String, pl.Int64, pl.Float64])
def test_factorize_cells_numbers_cells_by_first_appearance(distinct_count, dtype):
    numbers = np.random.default_rng(0).integers(distinct_count, size=30_000)
    column = pl.Series(numbers).cast(dtype).scatter([3, 9], None)
    distinct, indices = factorize_cells(column)
    assert distinct.to_list() == [*dict.fromkeys(column)]
    assert distinct[indices].equals(column)
