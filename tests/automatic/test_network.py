import numpy as np
import pytest

from valuecast.automatic.network import fit_network


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
def test_fit_network_learns_interaction_at_any_scale(scale):
    states = np.random.default_rng(0).normal(size=(4000, 3)) * [1, 5, 0] + 2
    targets = abs(states[:, 0] - 2 + (states[:, 1] - 2) / 5)
    values = fit_network(states, np.arange(3), scale * targets, weight_decay=0.1).predict(states)
    assert (values / scale - targets).std() < 0.1 * targets.std()


def test_fit_network_saturates_outside_training_range():
    states = np.random.default_rng(0).normal(size=(1000, 2))
    network = fit_network(states, np.arange(2), states[:, 0], weight_decay=0.1)
    assert abs(network.predict(1e6 * states)).max() < 20
