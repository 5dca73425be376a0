"""What a model needs from a learner."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

from valuecast.features import FeatureMap
from valuecast.lanes import Numbers
from valuecast.modelfile import Tree
from valuecast.settings import Settings
from valuecast.trajectories import Ends
from valuecast.validation import Floats, Indices


class Block(NamedTuple):
    """Consecutive rows of `Trajectories`, with their features in place of their states."""

    dense: Floats
    active: Indices
    rewards: Numbers
    discounts: Floats
    ends: Ends


@dataclass(frozen=True)
class Problem:
    """The learning problem: a γ for each of K predictions, over these features."""

    features: FeatureMap
    gammas: Floats
    initial: Floats | None = None
    """The weights to start from, (n_features, K), in a block's order. None for zeros."""


class BatchReader(NamedTuple):
    """A function that computes the values of many states."""

    fill_values: Callable[[Floats, Indices, Floats], None]
    in_threads: bool
    """Whether to split the states among threads. BLAS and PyTorch have threads of their own."""


class ValueSource(Protocol):
    """Weights from which values can be computed."""

    n_columns: int
    """The column count of a block's rewards and of the values: K, plus any padding."""

    def fill_values(self, dense: Floats, active: Indices, values: Floats) -> None:
        """Write the values of the states that have these features."""

    def create_reader(self, n_states: int) -> BatchReader:
        """The fastest reader for `n_states` states. It is valid until the next update."""


class Estimate(ValueSource, Protocol):
    """The learned weights, with the state that continued learning needs."""

    block_size: int
    """The approximate number of elements that a block should hold."""

    def set_learner(self, learner: Any) -> None:
        """Switch to a learner that differs only in adjustable settings. Blocks must be rebound."""

    def bind_block(self, block: Block) -> Callable[[int, int], bool]:
        """A function that learns from rows start to stop, and returns whether it diverged."""

    def flush_updates(self) -> None:
        """Complete any computation that was deferred until a value is needed."""

    def copy_weights(self) -> Floats:
        """A copy of the weights, (n_features, K), in a block's order."""

    def to_tree(self) -> Tree:
        """A copy of everything that learning has changed."""

    def restore_state(self, tree: Tree) -> None:
        """Validate and load the result of `to_tree`."""


class Learner(Settings):
    """The settings of a learning rule. It holds no weights, so one can serve many models."""

    @property
    def lookahead(self) -> int:
        """The number of later rows that an update needs, unless its episode ends first."""
        return 1

    adjustable: ClassVar[tuple[str, ...]] = ()
    """The settings that may change between one `partial_fit` and the next."""
    needs_order = False
    """Whether the rule needs transitions in episode order."""

    @property
    def needs_binary(self) -> bool:
        return False

    def create_estimate(self, problem: Problem) -> Estimate:
        """The estimate before any experience."""
        raise NotImplementedError

    def format_remedy(self, squared_norm: float) -> str:
        """Advice for a divergence on feature vectors whose x · x is up to `squared_norm`."""
        return "Try LSTD(), or TD() with its automatic step size."
