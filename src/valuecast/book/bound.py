"""The asymptotic error of bootstrapping, computed by linear algebra without sampling."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from valuecast.exact import MRP
from valuecast.features import Aggregation


def draw_fixed_point_bound(figure: Figure) -> dict[str, Any]:
    """A continuing walk round a ring of 100 states, in 5 groups. The error at the TD fixed point
    lies between the minimum and (1 − γλ)/(1 − γ) times that. At λ = 1 all three coincide.
    """
    identity = np.eye(100)
    moves = (np.roll(identity, 1, axis=1) + np.roll(identity, -1, axis=1)) / 2
    ring = MRP(moves, rewards=np.sin(2 * np.pi * np.arange(100) / 100), start=0)
    groups = Aggregation(0, 100, bins=5)
    gammas = np.append(1 - np.geomspace(1, 0.001, 40), np.full(40, 0.99))
    lams = np.append(np.zeros(40), 1 - np.linspace(1, 0, 40) ** 2)
    results = [ring.analyze(groups, gamma, lam) for gamma, lam in zip(gammas, lams, strict=True)]
    errors = {
        "bound": np.sqrt([result.bound or 0.0 for result in results]),
        "TD fixed point": np.sqrt([result.td_ve for result in results]),
        "best possible": np.sqrt([result.best_ve for result in results]),
    }

    left, right = figure.subplots(1, 2)
    for (label, error), line_style in zip(errors.items(), ["--", "-", "-"], strict=True):
        left.loglog(
            1 / (1 - gammas[:40]), error[:40], line_style, label=label[0].upper() + label[1:]
        )
        right.plot(lams[40:], error[40:], line_style)
    left.set(title="λ = 0", xlabel="Horizon, 1/(1 − γ)", ylabel="Error, √VE")
    right.set(title="γ = 0.99", xlabel="λ", ylim=0)
    left.legend()
    return {"gamma": gammas, "lambda": lams} | errors
