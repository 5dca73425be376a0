import numpy as np

from tests.automatic.logs import create_shop_log
from valuecast.automatic import Log
from valuecast.automatic.selection.cross_validation import CrossValidationCache
from valuecast.trajectories import Trajectories


def test_cache_excludes_later_rewards_from_training_blocks():
    log = create_shop_log(600)
    rewards = log.data.rewards + 100 * (np.arange(600) >= 239)
    changed = Log(Trajectories(log.data.states, rewards, log.data.ends), signal=0, clock=log.clock)
    changed.categorical = log.categorical
    results = []
    for cache in (CrossValidationCache(log, 0.9, [0.9]), CrossValidationCache(changed, 0.9, [0.9])):
        weights = cache.solve_weights([0, 1], 0.9, [[0.1] * 5])[:, 0]
        results.append(np.append(weights, cache.compute_returns([0, 1], weights)[1]))
    np.testing.assert_array_equal(*results)
