"""A user's own PyTorch module as the value function. PyTorch is imported only once one is given."""

import copy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from valuecast.errors import SettingError
from valuecast.extras import import_extra
from valuecast.features import FeatureMap, Identity
from valuecast.learners import TD, Learner
from valuecast.learners.base import Problem
from valuecast.models.neural import NetworkValue
from valuecast.networks.targets import as_rule
from valuecast.validation import Floats, check_integer

if TYPE_CHECKING:
    from torch import nn

    from valuecast.networks.minibatches import MinibatchEstimate


@dataclass(eq=False, repr=False)
class TorchValue(NetworkValue):
    """Trains a copy of a `torch.nn.Module` in minibatches, on its device and in its precision.

    Args:
        module: maps a tensor of states, (n, d), to values: (n,), (n, 1) or (n, K). It is never
            changed, and every `fit` starts from the parameters that it has now.
        learner: `MonteCarlo`, `TD` or `NStepTD`. A number as its step size gives plain SGD on the
            mean over a minibatch. "auto" is Adam with scaling and averaging. TD's λ gives
            λ-returns that stop at the end of the minibatch.
        gamma: the discount γ, from 0 to 1: one, or one for each prediction.
        batch_size: how many consecutive transitions make one update.
        seed: seeds the module's random numbers, such as dropout masks.
    """

    module: Any
    learner: Learner = field(default_factory=TD)
    gamma: Any = None
    batch_size: int = 32
    seed: int = 0

    kind = "torch"

    def __post_init__(self) -> None:
        self._initial_state_dict = _copy_state_dict(self.module)
        super().__post_init__()
        check_integer(self.batch_size, "batch_size")

    @property
    def module_(self) -> "nn.Module":
        """A copy of the trained module, wrapped to map states to values of shape (n, K)."""
        return copy.deepcopy(self._get_fitted_estimate().get_predictor())

    @property
    def weights_(self) -> Floats:
        """A copy of the parameters of `module_` that are trained, as one vector, in their order."""
        if self._training:
            return self._get_fitted_estimate().copy_weights()
        return self._create_estimate(Problem(Identity(1), np.ones(1))).copy_weights()

    def _get_fitted_estimate(self) -> "MinibatchEstimate":
        if not self._training:
            raise AttributeError("module_ exists once the model has learned.")
        return cast("MinibatchEstimate", self._training.get_valid_driver().estimate)

    def _get_feature_map(self) -> FeatureMap:
        return Identity()

    def _create_estimate(self, problem: Problem) -> "MinibatchEstimate":
        from valuecast.networks.minibatches import MinibatchEstimate

        module = copy.deepcopy(self.module)
        module.load_state_dict(self._initial_state_dict)
        rule = as_rule(self.learner)
        return MinibatchEstimate(problem, module, rule, int(self.batch_size), int(self.seed))


def _copy_state_dict(module: Any) -> Any:
    """A copy of the module's parameters and buffers, after checking that it can be trained."""
    nn = import_extra("torch", "torch").nn
    if not isinstance(module, nn.Module):
        raise SettingError(
            t"module must be a torch.nn.Module, not {module!r}.", code="module.invalid"
        )
    if any(isinstance(p, nn.UninitializedParameter) for p in module.parameters()):
        raise SettingError(
            t"The module has lazy layers. Call it once on some states, to size them.",
            code="module.uninitialized",
        )
    if not any(p.requires_grad for p in module.parameters()):
        raise SettingError(
            t"The module has no parameter that requires a gradient, so none to learn.",
            code="module.not_trainable",
        )
    return copy.deepcopy(module.state_dict())
