"""A perceptron that learns: the owner of the arrays that the kernels update."""

import threading
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from valuecast.errors import DataError
from valuecast.jit import compile_entry_point
from valuecast.lanes import as_lanes
from valuecast.learners.base import BatchReader, Block, Learner, Problem
from valuecast.learners.divergence import select_tolerance
from valuecast.modelfile import Tree, read_array
from valuecast.networks import initialization, prediction
from valuecast.networks.active_set import ActiveFeatureSet, create_active_set
from valuecast.networks.adaptive_step import HEAD_GAIN, IS_STABILIZED, AdaptiveState, is_stabilized
from valuecast.networks.descent import DescentState, update_weights
from valuecast.networks.gradients import add_gradients
from valuecast.networks.layout import Architecture, WeightLayout
from valuecast.networks.outliers import create_outlier_filter
from valuecast.networks.targets import Rule, allocate_returns, as_rule
from valuecast.networks.traces import Traces
from valuecast.networks.units import SCALE
from valuecast.networks.vectors import Singles, allocate_singles
from valuecast.trajectories import DiscreteColumn
from valuecast.validation import Floats, Indices

_UNIT_SCALING = np.array([[0.0], [1.0]])


class NetworkEstimate:
    block_size = 2**17

    def __init__(
        self,
        problem: Problem,
        architecture: Architecture,
        rule: Rule,
        seed: int,
        discrete_columns: Sequence[DiscreteColumn] = (),
    ) -> None:
        self.discrete_columns = discrete_columns
        """Those that the default features encode. They are stored, to rebuild the features."""
        self.n_columns = k = len(problem.gammas)
        self.layout = layout = WeightLayout(architecture, problem.features, k)
        self.rule, is_seeded = rule, problem.initial is None
        self.weight_arrays = {"weights": allocate_singles(layout.size)}
        """The arrays that have a number for each weight."""
        self.statistics = {
            "inputs": _UNIT_SCALING.repeat(problem.features.n_dense, axis=1),
            "outputs": _UNIT_SCALING.repeat(k, axis=1),
            "totals": np.zeros(3),
            "lengths": np.zeros(3),
            "largest_errors": np.zeros(k),
        }
        """The other learned state. The keys of both dicts are those of the model file."""
        self._active_sets: list[ActiveFeatureSet] = []
        input_scaling, output_scaling, totals, row_statistics, max_errors = self.statistics.values()
        if problem.initial is None:
            layers = initialization.draw_layers(layout, seed)
        else:
            layers = initialization.unflatten_initial_weights(layout, problem.initial)
        initial_gain = initialization.estimate_gain(layers)
        if rule.schedule.automatic and is_seeded:
            output_scaling[SCALE] = 0
            initialization.adjust_for_adaptive_step(layers, layout)
        elif rule.schedule.automatic:
            initialization.extract_scaling(layers, input_scaling, output_scaling)
        layout.write_layers(layers, self.weight_arrays["weights"])
        self.net = layout.create_network(
            self.weight_arrays["weights"], input_scaling, output_scaling
        )
        self.descent_state = DescentState(
            problem.gammas,
            totals,
            row_statistics,
            max_errors,
            initial_gain,
            # A large error deactivates units permanently. `initial_gain` may be too low for
            # given weights.
            select_tolerance(False, rule.schedule.automatic, strict=is_seeded),
            *np.zeros((3, k)),
        )
        self.traces = self._create_traces() if rule.lam else None
        self.adaptive = self._create_adaptive_state(is_seeded) if rule.schedule.automatic else None
        self._thread_local = threading.local()

    def _create_traces(self) -> Traces:
        layout, k = self.layout, self.n_columns
        layout.check_size(k)
        self.weight_arrays["traces"] = stored = allocate_singles(k, layout.size)
        self.statistics["trace_scales"] = scales = np.ones(k)
        self.statistics["trace_lengths"] = norms = np.zeros(k)
        return Traces(as_lanes(stored, layout.lanes), scales, norms, self._add_active_set("recent"))

    def _create_adaptive_state(self, is_seeded: bool) -> AdaptiveState:
        layout, features = self.layout, self.layout.features
        self.weight_arrays["average"] = average = allocate_singles(layout.size)
        average[...] = self.weight_arrays["weights"]
        self._set_gains(HEAD_GAIN)
        self.statistics["variances"] = variances = np.zeros(features.n_dense)
        self.statistics["targets"] = targets = np.zeros((5, self.n_columns))
        self.statistics["explained"] = explained = np.zeros((2, self.n_columns))
        self.statistics["registers"] = scalars = np.zeros(4)
        scalars[IS_STABILIZED] = True
        self.statistics["lags"] = lags = np.zeros((3, self.n_columns))
        self.statistics["centre_traces"] = centre_traces = np.zeros(self.n_columns)
        outliers = create_outlier_filter(features.get_unscaled_mask(), self.n_columns)
        self.statistics |= outliers._asdict()
        vectors, seen = as_lanes(average, layout.lanes), self._add_active_set("seen")
        output_ranges, has_slow_start = layout.get_output_ranges(), layout.architecture.layer_norm
        return AdaptiveState(
            vectors,
            seen,
            variances,
            targets,
            explained,
            lags,
            centre_traces,
            outliers,
            scalars,
            output_ranges,
            is_seeded,
            has_slow_start,
        )

    def _set_gains(self, head_gain: float) -> None:
        """Steps in proportion to units / inputs change every layer's outputs about as much."""
        features = self.layout.features
        if hidden := self.layout.architecture.hidden:
            fan_ins = np.array([features.n_dense + features.n_active, *hidden]) + 1
            gains = np.array([*hidden, head_gain]) / fan_ins
            self.net.layers["gain"] = gains[: len(self.net.layers)]
            self.net = self.net._replace(head_gain=float(gains[-1]))

    def _add_active_set(self, name: str) -> ActiveFeatureSet:
        layout = self.layout
        active_set = create_active_set(layout.features.n_features, layout.shared_vector_count)
        self._active_sets.append(active_set)
        self.statistics[name] = active_set.magnitudes
        return active_set

    def set_learner(self, learner: Learner) -> None:
        self.rule = as_rule(learner)

    def bind_block(self, block: Block) -> Callable[[int, int], bool]:
        returns = allocate_returns(self.n_columns, len(block.ends))
        states = self.traces, self.adaptive, self.descent_state
        arguments = self.net, *states, self.rule, block, returns
        variant = self.layout.lanes, self.traces is None, self.adaptive is None
        return partial(compile_entry_point(update_weights, variant, *arguments, 0, 0), *arguments)

    def flush_updates(self) -> None:
        pass

    @property
    def _prediction_weights(self) -> Singles:
        return self.weight_arrays["average" if self.adaptive else "weights"]

    def fill_values(self, dense: Floats, active: Indices, values: Floats) -> None:
        """Several threads may do this at once: each has its own buffers."""
        try:
            fill = self._thread_local.fill
        except AttributeError:
            net = self.layout.create_batch_network(
                self._prediction_weights, self.net.input_scaling, self.net.output_scaling
            )
            compiled = compile_entry_point(prediction.fill_values, None, net, dense, active, values)
            fill = self._thread_local.fill = partial(compiled, net)
        if not fill(dense, active, values):
            magnitude = abs(dense).max(initial=1)
            raise DataError(
                t"A feature of {magnitude:g} overflows this network's single precision. Give "
                t"states in the units that it learned from.",
                code="network.overflow",
            )

    def create_reader(self, n_states: int) -> BatchReader:
        return BatchReader(self.fill_values, in_threads=True)

    def copy_weights(self) -> Floats:
        """As one flat vector, in the features' and rewards' own units."""
        layers = self.layout.read_layers(self._prediction_weights)
        initialization.fold_scaling(layers, self.net.input_scaling, self.net.output_scaling)
        return self.layout.flatten_layers(layers)

    def compute_gradients(self, dense: Floats, active: Indices) -> Floats:
        """With respect to `weights()`: (rows, K, weights)."""
        layout, memory = self.layout, allocate_singles(len(dense), self.n_columns, self.layout.size)
        vectors = as_lanes(memory, layout.lanes)
        net = layout.create_network(
            self._prediction_weights, self.net.input_scaling, self.net.output_scaling
        )
        add_gradients(net, dense, active, np.eye(self.n_columns), vectors)
        layers, scales = layout.read_layers(memory), self.net.output_scaling[SCALE]
        for weights, biases in layers[:-1]:
            weights *= scales[:, None, None]
            biases *= scales[:, None]
        weights, biases = layers[0]
        weights[:, :, : dense.shape[1]] = dense[:, None, :, None] * biases[:, :, None]
        return layout.flatten_layers(layers)

    def to_tree(self) -> Tree:
        layout = self.layout
        flat = {
            name: layout.flatten_layers(layout.view_layers(array))
            for name, array in self.weight_arrays.items()
        }
        statistics = {name: array.copy() for name, array in self.statistics.items()}
        columns = [list(column) for column in self.discrete_columns]
        return flat | statistics | {"discrete_columns": columns}

    def restore_state(self, tree: Tree) -> None:
        for name, memory in self.weight_arrays.items():
            shape = *memory.shape[:-1], self.layout.weight_count
            flat = read_array(tree, name, shape, np.float32)
            self.layout.write_layers(self.layout.unflatten_layers(flat), memory)
        for name, array in self.statistics.items():
            array[...] = read_array(tree, name, array.shape)
        for active_set in self._active_sets:
            active_set.rebuild_indices()
        if self.adaptive and not is_stabilized(self.adaptive):
            self._set_gains(1.0)
            if self.layout.features.n_active:
                self.adaptive = self.adaptive._replace(has_slow_start=True)
