"""The interfaces between a way of learning and the pipeline."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

from valuecast.automatic import AutomaticValue, Log
from valuecast.automatic.dataset import LogDataset
from valuecast.automatic.timing import Timing
from valuecast.modelfile import Tree
from valuecast.tables.collector import DiagnosticCollector
from valuecast.tables.columns.types import Column
from valuecast.tables.targets.protocols import Target
from valuecast.validation import Floats, Ints


@dataclass(frozen=True)
class TrainingSet:
    """What an estimator learns one target from."""

    target: Target
    columns: Sequence[Column]
    sample: Log
    dataset: LogDataset | None
    """All the training rows, or None if `sample` has them all."""
    return_sums: Floats
    """The `compute_return_sums` of all the training rows."""
    is_censored: bool
    """Whether so many episodes are truncated that a learner cannot bootstrap from them."""


class Estimator(Protocol):
    @property
    def has_additive_statistics(self) -> bool:
        """Whether partitions can be learned separately, as on a cluster."""

    def report_diagnostics(
        self, training_set: TrainingSet, diagnostics: DiagnosticCollector
    ) -> None:
        """Add the notes on how it will treat `training_set`."""

    def fit_predictors(self, training_set: TrainingSet) -> tuple[Predictor, AutomaticValue]:
        """The predictor and the ridge baseline, which may share work."""


class Predictor(Protocol):
    reads_timing: ClassVar[bool]
    """Whether its values depend on when the rows came, and so on a silence."""

    def create_chunk_predictor(self) -> Callable[[Log], Floats]:
        """A function to call on consecutive chunks, which returns their values as (1, n).

        A value may depend on earlier rows, back to the last end.
        """

    def stream(self, keep_learning: bool) -> PredictorStream:
        """Whatever the stream learns, the predictor is not modified."""

    def explain_rows(self, log: Log, row_indices: Ints, /) -> Floats:
        """The contribution to each row's value of each column, then of the clock and the age."""

    def to_tree(self) -> Tree:
        """JSON values and arrays, with a `kind` that is in `PREDICTOR_KINDS`."""


class PredictorStream(Protocol):
    """Predicts one row at a time, for episodes that may be interleaved."""

    def push(
        self,
        state: Floats,
        clock: float | None,
        *,
        episode: Hashable,
        reward: float | None,
        discount: float,
        timing: Timing | None,
    ) -> float:
        """The value of the episode's next row. `reward`, if known, and `discount` lead to it."""

    def end(self, episode: Hashable, reward: float | None) -> None:
        """Terminate the episode with a `reward` for leaving its last row, or else truncate it."""

    def model(self) -> Predictor:
        """The predictor with all that the stream has learned."""

    def get_state(self) -> Tree:
        """The open episodes, and what has been learned since the stream began."""

    def restore_state(self, tree: Tree) -> None:
        """Continue from the `get_state` of a stream of the same predictor."""
