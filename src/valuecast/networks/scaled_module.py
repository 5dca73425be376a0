"""A user's PyTorch module as a value function, with running input and output scales."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from valuecast.errors import SettingError
from valuecast.jit import kernel
from valuecast.networks.adaptive_step import MAX_Z_SCORE
from valuecast.validation import Floats


def as_array(tensor: Tensor) -> Floats:
    """A copy in main memory, in double precision."""
    # Transfer before casting: MPS has no float64.
    return tensor.detach().cpu().to(torch.float64, copy=True).contiguous().numpy()


def as_tensor(array: Floats, like: Tensor) -> Tensor:
    """A copy with the dtype and device of `like`, cast before the transfer."""
    return torch.from_numpy(array).to(like.dtype, copy=True).to(like.device)


class Scale(nn.Module):
    """The centre and standard deviation of each column. The buffers' names are stored keys."""

    centre: Tensor
    spread: Tensor

    def __init__(self, width: int, device: torch.device) -> None:
        super().__init__()
        dtype = torch.float32 if device.type == "mps" else torch.float64  # MPS has no float64.
        self.register_buffer("centre", torch.zeros(width, dtype=dtype, device=device))
        self.register_buffer("spread", torch.ones(width, dtype=dtype, device=device))

    def read_arrays(self) -> tuple[Floats, Floats]:
        return as_array(self.centre), as_array(self.spread)

    def write_arrays(self, centre: Floats, spread: Floats) -> None:
        self.centre.copy_(as_tensor(centre, self.centre))
        self.spread.copy_(as_tensor(spread, self.spread))

    def forward(self, rows: Tensor) -> Tensor:
        """In standard units. A column that has never varied is 0."""
        return ((rows - self.centre) / self.spread.where(self.spread > 0, math.inf)).to(rows.dtype)


@kernel
def update_scaling(
    centre: Floats, scale: Floats, rows: Floats, rate: float, recentre: bool
) -> None:
    """Give `rows` the weight `rate` in each column's scale, and in its centre if `recentre`."""
    for j in range(len(centre)):
        shift = squares = max_square = 0.0
        for t in range(len(rows) if recentre else 0):
            shift += rate / len(rows) * (rows[t, j] - centre[j])
        centre[j] += shift
        for t in range(len(rows)):
            square = (rows[t, j] - centre[j]) ** 2
            squares, max_square = squares + square, max(max_square, square)
        variance = (1 - rate) * (scale[j] ** 2 + shift**2) + rate * squares / len(rows)
        scale[j] = np.sqrt(max(variance, max_square / MAX_Z_SCORE**2))


class ScaledModule(nn.Module):
    """values = centre + spread · module(states), of shape (n, K).

    The module gets the raw states, since it may use them as indices or scale them itself. With
    `scales_inputs`, the input of its first linear layer is standardised.
    """

    def __init__(self, module: nn.Module, n_outputs: int, scales_inputs: bool) -> None:
        super().__init__()
        device = next(module.parameters()).device
        self.n_outputs = n_outputs
        self.module, self.outputs = module, Scale(n_outputs, device)
        self.input_share = 0.0
        """The weight of each forward pass in the input statistics. 0 freezes them."""
        linear = next((child for child in module.modules() if isinstance(child, nn.Linear)), None)
        if linear is not None and scales_inputs:
            self.inputs = Scale(linear.in_features, device)
            linear.register_forward_pre_hook(self._standardize_input)
        self._flatten_rnn_parameters()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._flatten_rnn_parameters()

    def _flatten_rnn_parameters(self) -> None:
        """A deep copy splits cuDNN's weight buffer, which then warns and repacks on every call."""
        for child in self.module.modules():
            if isinstance(child, nn.RNNBase):
                child.flatten_parameters()

    def _standardize_input(self, layer: nn.Linear, arguments: tuple[Tensor, ...]) -> Tensor:
        rows, inputs = arguments[0], self.inputs
        if rows.shape[-1] != layer.in_features:
            raise RuntimeError(f"{layer} was given {rows.shape[-1]} columns.")
        if self.input_share:
            centre, spread = inputs.read_arrays()
            samples = as_array(rows).reshape(-1, len(centre))
            update_scaling(centre, spread, samples, self.input_share, True)
            inputs.write_arrays(centre, spread)
        return inputs.forward(rows)

    def compute_unscaled(self, states: Tensor) -> Tensor:
        row_count, output_count = expected_shape = states.shape[0], self.n_outputs
        try:
            outputs = self.module(states)
        except RuntimeError as cause:
            shape = tuple(states.shape)
            raise SettingError(
                t"The module failed on states of shape {shape}: {cause}",
                code="module.forward_failed",
            ) from cause
        if (
            not isinstance(outputs, Tensor)
            or outputs.numel() != row_count * output_count
            or (output_count > 1 and outputs.shape != expected_shape)
        ):
            description = (
                tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
            )
            raise SettingError(
                t"The module gave {description} for {row_count} states. It must give a tensor of "
                t"shape {expected_shape}: a row for each state, and a column for each prediction.",
                code="module.wrong_output_shape",
            )
        return outputs if outputs.shape == expected_shape else outputs.reshape(expected_shape)

    def forward(self, states: Tensor) -> Tensor:
        return self.outputs.centre + self.outputs.spread * self.compute_unscaled(states)
