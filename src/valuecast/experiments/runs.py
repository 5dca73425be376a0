"""Copies of a model for the runs of an experiment."""

import copy
from typing import Any

from valuecast.settings import Settings


def copy_settings(model: Settings) -> Any:
    """`model.replace()`, without constructing again what has no nested settings."""

    def copy_value(value: Any) -> Any:
        if not isinstance(value, Settings):
            return value
        params = value.get_params(deep=False).values()
        return value.replace() if any(isinstance(v, Settings) for v in params) else copy.copy(value)

    params = model.get_params(deep=False)
    return model.from_params({name: copy_value(value) for name, value in params.items()})


def clone_for_run(model: Settings, run: int) -> Any:
    """An unfitted copy of `model`. If it has a `seed`, `run` is added to that.

    The copy shares the feature map: learning never modifies it, and constructing another can take
    longer than a short run.
    """
    params = model.get_params(deep=False)
    if "seed" in params:
        params["seed"] += run
    return model.from_params(params)
