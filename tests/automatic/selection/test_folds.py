import numpy as np

from tests.automatic.logs import create_fleet_log, create_shop_log, create_signal_log
from valuecast.automatic import compute_holdout_mask
from valuecast.automatic.selection.folds import plan_folds
from valuecast.trajectories import End
from valuecast.trajectories.numbering import compute_episode_indices


def test_plan_folds_validates_concurrent_episodes_on_separate_periods():
    clock = np.tile(np.arange(50.0), 10)
    log = create_signal_log(clock, range(49, 500, 50), clock=clock)
    blocks, folds = plan_folds(log, 50)
    for fold in folds:
        period, training_times = (
            clock[blocks == fold.validation_block],
            clock[np.isin(blocks, fold.training_blocks)],
        )
        assert not ((period.min() <= training_times) & (training_times <= period.max())).any()
    assert training_times.max() < period.min()
    assert clock[~compute_holdout_mask(log)].max() < clock[compute_holdout_mask(log)].min()


def test_plan_folds_groups_episodes_and_stratifies_terminations():
    log = create_fleet_log(60, seed=0, max_length=22)
    blocks, folds = plan_folds(log, 50)
    episodes = compute_episode_indices(log.data.ends)
    assert all(len(set(blocks[episodes == e])) == 1 for e in range(60))
    assert np.ptp(np.bincount(blocks[log.data.ends == End.TERMINATED], minlength=4)) <= 1
    assert all(fold.validation_block not in fold.training_blocks for fold in folds)


def test_plan_folds_uses_fewer_folds_on_long_log():
    stream, fleet = create_shop_log(100), create_fleet_log(8, seed=0)
    assert [fold.validation_block for fold in plan_folds(stream, 1e6)[1]] == [3, 4]
    assert [len(plan_folds(fleet, n)[1]) for n in (1, 4000, 1e6)] == [4, 2, 1]
    np.testing.assert_array_equal(plan_folds(stream, 1)[0], np.arange(100) // 20)
