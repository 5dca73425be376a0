import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from valuecast.report.groups import RowGroups

KEYS = st.lists(st.integers(0, 9), min_size=1, max_size=60).map(lambda x: np.sort(x).astype(float))


@given(KEYS, st.integers(1, 12))
def test_row_groups_partition_rows(keys, n):
    runs = RowGroups.from_runs(keys)
    binnings = [RowGroups.from_intervals(keys, n), RowGroups.from_quantiles(keys, n)]
    for groups in [runs, runs.merge_adjacent(n), runs.split_groups(n), *binnings]:
        parts = [keys[groups[i]] for i in range(len(groups))]
        assert np.array_equal(np.concatenate(parts), keys)
        assert groups.compute_means(keys) == pytest.approx([np.average(part) for part in parts])
    for groups in binnings:
        assert len(groups) <= n
        assert {*groups.starts} <= {*runs.starts}  # Ties stay together.
    assert runs.split_groups(n).sizes.max() <= n
    assert len(runs.split_groups(n)) == np.ceil(runs.sizes / n).sum()
