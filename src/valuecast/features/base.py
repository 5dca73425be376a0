"""The base classes of feature maps."""

import copy
from collections.abc import Callable, Hashable, Sequence
from functools import cache, cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from valuecast.errors import DataError, SettingError
from valuecast.features.kernels.matrices import IntArray, as_lists, as_sparse
from valuecast.lanes import Numbers
from valuecast.settings import Settings, is_package_definition
from valuecast.validation import Flags, Floats, Indices, Ints, as_states, map_state_chunks

if TYPE_CHECKING:
    from scipy.sparse import csr_array

type FeatureIndices = IntArray | list[IntArray]
type Fill = Callable[[Floats, Floats, Indices], int]

CACHED_ENTRIES = 2**15
"""The number of feature values, over all states, that fit in the CPU cache."""
CHUNK_ENTRIES = 2**20
"""The number of values in one thread's chunk: enough to amortize the Python overhead per chunk."""


class FeatureMap(Settings):
    """Turns states into feature vectors x(s).

    Learners never receive a full matrix. They read a *block*: `n_dense` real columns, beside the
    indices of `n_active` further features that are 1. Either part may have no columns. In a block
    the dense features are numbered first, so an active index lies in [`n_dense`, `n_features`),
    and the indices within one row are distinct.

    A subclass sets `n_features`, and `n_dense` or `n_active` or both, and writes `fill`.
    """

    n_dense: int = 0
    """The number of features that a block stores as real numbers."""
    n_active: int = 0
    """The number of other features that are 1 in each state."""
    n_inputs: int | None = None
    """The number of columns in a state, or None if it is not known yet."""
    binary: bool = False
    """Whether every feature is 0 or 1."""
    step_scales: Floats | None = None
    """For each dense feature, a factor on the learner's step size. None if all are 1."""
    constant_index: int = -1
    """The index of a dense feature that is 1 in every state, or −1 if none is known."""
    bounds: Floats | None = None
    """A row (column, low, high) for each column of the state that has a bounded range."""

    _min_input_width: int = 0
    """The state width that the `columns` argument requires; 0 if there is none."""
    _read_width: int = 0
    """The state width that the kernel requires, with or without a `columns` argument."""
    _at = _active_at = _shift = 0
    """In a `Concat`'s block: its first dense and active columns, and the offset of its indices."""
    _fusion_key: Hashable = None
    """Adjacent maps in a `Concat` with equal keys, other than None, are fused into one `fill`."""
    _output_container = "default"
    """The `transform` argument of `set_output`."""
    _fitted_feature_count: int | None = None
    """`n_features` for the states last given to `fit` or `fit_transform`."""

    @cached_property
    def n_features(self) -> int:
        """The length of x(s). A map assigns it as soon as it can `fill`."""
        raise AttributeError(
            f"This {type(self).__name__} learns its n_features from states. "
            "Use prepare(states).n_features."
        )

    @cached_property
    def positions(self) -> Ints | None:
        """For each feature index of a block, its column in `transform`. None if they are equal."""
        return None

    @property
    def runs_users_code(self) -> bool:
        """Whether `fill` calls code from outside this package, and so must run in one thread."""
        return self._has_user_fill()

    def transform(self, states: ArrayLike) -> "Floats | csr_array":
        """The features of each state.

        Args:
            states: an (n, d) matrix. A vector is one state if the map takes several numbers or
                selects columns, and otherwise many.

        Returns:
            (n, `n_features`): a NumPy array if every feature is dense, else a SciPy `csr_array`.
            After `set_output`, a data frame.

        Raises:
            DataError: if a state is not finite, or has the wrong width.
        """
        prepared, rows = self._prepare_inputs(states)
        dense, active = prepared._encode_rows(rows)
        if self._output_container != "default":
            return prepared._build_data_frame(dense, states)  # type: ignore[no-any-return]
        return (
            as_sparse(dense, active, prepared._segments, prepared.n_features)
            if prepared.n_active
            else dense
        )

    def indices(self, states: ArrayLike) -> FeatureIndices:
        """The indices of the features of a binary map that are 1, as columns of `transform`.

        Args:
            states: one state or many, as for `transform`.

        Returns:
            For one state, an int64 vector. For many, an (n, `n_active`) int32 array, or a list of
            vectors if the number that are active can vary.

        Raises:
            SettingError: if the map is not binary.
            DataError: as for `transform`.
        """
        if not self.binary:
            raise SettingError(
                t"{type(self).__name__} has features other than 0 and 1. Use transform.",
                code="features.not_binary",
            )
        prepared, rows = self._prepare_inputs(states)
        indices = (
            prepared._list_indices(rows)
            if prepared.n_dense
            else prepared._encode_rows(rows)[1].view(np.int32)
        )
        is_single_state = len(rows) == 1 and np.ndim(states) < (2 if rows.shape[1] > 1 else 1)
        return indices[0].astype(np.int64) if is_single_state else indices

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Check the states `X`, as scikit-learn's transformers do. No parameters are learned."""
        self._fitted_feature_count = self.prepare(self.as_rows(X)).n_features
        return self

    def fit_transform(self, X: ArrayLike, y: Any = None) -> "Floats | csr_array":
        """The same as `transform`, for scikit-learn."""
        features = self.transform(X)
        self._fitted_feature_count = features.shape[1]
        return features

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """The lower-case class name and the index of each feature: `tiles0`, `tiles1`, ...

        Args:
            input_features: the names of the state's columns. Only their number is used.

        Raises:
            SettingError: if `n_features` depends on the states, and the map has not been fitted.
        """
        feature_count = getattr(self, "n_features", self._fitted_feature_count)
        if feature_count is None and input_features is not None:
            feature_count = self.prepare(np.ones((1, np.size(input_features)))).n_features
        if feature_count is None:
            raise SettingError(
                t"This {type(self).__name__} learns its n_features from states. Call fit first, "
                t"or pass input_features.",
                code="features.not_fitted",
            )
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{index}" for index in range(feature_count)], object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose what `transform` returns, as in scikit-learn. Sparse features allow no data frame.

        Args:
            transform: "default", "pandas" or "polars". None changes nothing.
        """
        if transform not in (None, "default", "pandas", "polars"):
            raise SettingError(
                t'transform must be "default", "pandas", "polars" or None, not {transform!r}.',
                code="output.unknown_container",
            )
        self._output_container = transform or self._output_container
        return self

    def replace(self, **changes: Any) -> Self:
        """A new map with some arguments changed, and the same `set_output`."""
        return super().replace(**changes).set_output(transform=self._output_container)

    def prepare(self, states: Floats) -> "FeatureMap":
        """This map or a copy, with every attribute known. Nothing is changed in place.

        Args:
            states: an (n, d) matrix like those that the map will be given.

        Raises:
            DataError: if the states have the wrong width.
        """
        width = self._check_width(states)
        return self if width == self.n_inputs else self._copy_with(n_inputs=width)

    def fill(self, states: Floats, dense: Floats, active: Indices) -> int:
        """Write one row of a block for each state. Models call this; users call `transform`.

        The arrays are C-contiguous, equally long, and as wide as `prepare` determined. A state that
        is not finite may give any features or a `DataError`, but never an index out of bounds.

        Args:
            states: (n, `n_inputs`) float64, which must not be modified.
            dense: (n, `n_dense`) float64, to write.
            active: (n, `n_active`) uint32, to write.

        Returns:
            The number of states outside the map's range.
        """
        raise NotImplementedError

    def unchecked_fill(self) -> Fill:
        """`fill` for a model's own arrays, without the type checks that dominate a short call.

        Arrays of another type or layout would corrupt memory.
        """
        return self.fill

    def create_block(self, states: Floats) -> tuple[Floats, Indices]:
        """Allocate and fill a block for validated states. The map must be prepared."""
        dense = np.empty((len(states), self.n_dense))
        active = np.empty((len(states), self.n_active), np.uint32)
        self.fill(states, dense, active)
        return dense, active

    def as_rows(self, states: ArrayLike) -> Floats:
        """The states as a finite matrix, wide enough for this map."""
        rows = as_states(states, self.n_inputs)
        if self.n_inputs is None:
            if self._min_input_width and np.ndim(states) == 1:
                rows = rows.reshape(-1, len(rows) or self._min_input_width)
            self._check_width(rows)
        return rows

    def get_unscaled_mask(self) -> Flags:
        """For each dense feature, whether it has arbitrary units rather than a magnitude near 1."""
        return np.zeros(self.n_dense, bool)

    def __sklearn_tags__(self) -> Any:
        utils = import_module("sklearn.utils")
        target_tags = utils.TargetTags(required=False)
        return utils.Tags(None, target_tags, utils.TransformerTags(), requires_fit=False)

    @cached_property
    def _segments(self) -> Ints:
        """The layout of a block: a row for each part, with the columns named in `matrices`."""
        return np.array([[0, self.n_dense, 0, 0, self.n_active, 0]])

    def _build_data_frame(self, dense: Floats, states: Any) -> Any:
        """The features in the container that `set_output` chose, with a pandas input's index."""
        if self.n_active:
            raise SettingError(
                t"{type(self).__name__} has sparse features, which a {self._output_container} "
                t'data frame cannot hold. Call set_output(transform="default") on it.',
                code="output.sparse_data_frame",
            )
        library, names = import_module(self._output_container), self.get_feature_names_out()
        if self._output_container == "polars":
            return library.DataFrame(dense, schema=names.tolist(), orient="row")
        index = states.index if isinstance(states, library.DataFrame) else None
        return library.DataFrame(dense, index, names, copy=False)

    def _fuse_maps(self, maps: Sequence[Self]) -> Self:
        """A map whose single `fill` does the work of all `maps`, of which this is the first."""
        return self._copy_with(_read_width=max(feature_map._read_width for feature_map in maps))

    def _select_columns(self, columns: Ints | None, width: int) -> Ints:
        """Record and return the columns to read: `columns`, or else all `width` columns."""
        if columns is None:
            self.n_inputs = self._read_width = width
            return np.arange(width)
        self._min_input_width = self._read_width = int(columns.max()) + 1
        return columns

    def _check_width(self, states: Floats) -> int:
        width = int(states.shape[1])
        if self.n_inputs not in (None, width):
            raise DataError(
                t"The states have {width} columns, but this {type(self).__name__} takes "
                t"{self.n_inputs}. Give a map with as many dimensions, or choose among them with "
                t"columns=.",
                code="states.wrong_width",
            )
        if width < self._min_input_width:
            column = self._min_input_width - 1
            raise DataError(
                t"The states have {width} columns, but this {type(self).__name__} reads column "
                t"{column}. Columns are counted from 0.",
                code="states.missing_column",
            )
        return width

    def _copy_with(self, **attributes: Any) -> Self:
        """A shallow copy with these attributes set."""
        duplicate = copy.copy(self)
        vars(duplicate).update(attributes)
        return duplicate

    def _has_user_fill(self) -> bool:
        return not is_package_definition(self.fill)

    def _prepare_inputs(self, states: Any) -> tuple["FeatureMap", Numbers]:
        """The prepared map, and the states as rows. Large arrays are validated later, by chunk."""
        if "n_features" not in vars(self):
            rows = self.as_rows(states)
            return self.prepare(rows), rows
        is_large = type(states) is np.ndarray and states.size > CHUNK_ENTRIES
        if is_large and (states.ndim == 2 or self.n_inputs == 1):
            return self, states
        return self, self.as_rows(states)

    def _encode_rows(self, rows: Numbers) -> tuple[Floats, Indices]:
        dense = np.empty((len(rows), self.n_dense))
        active = np.empty((len(rows), self.n_active), np.uint32)
        if rows.size + dense.size + active.size <= CHUNK_ENTRIES:
            self.fill(rows, dense, active)
            return dense, active

        def fill_chunk(chunk_states: Floats, chunk: slice) -> None:
            self.fill(chunk_states, dense[chunk], active[chunk])

        chunk_length = max(CHUNK_ENTRIES // (rows[:1].size + self.n_dense + self.n_active), 64)
        map_state_chunks(
            rows, chunk_length, self.as_rows, fill_chunk, in_threads=not self.runs_users_code
        )
        return dense, active

    def _list_indices(self, states: Numbers) -> list[IntArray]:
        rows, chunk_length = self.as_rows(states), max(CACHED_ENTRIES // self.n_dense, 1)
        blocks = (
            self.create_block(rows[start : start + chunk_length])
            for start in range(0, len(rows), chunk_length)
        )
        return [row_indices for block in blocks for row_indices in as_lists(*block, self._segments)]


class BuiltInMap(FeatureMap):
    """A map whose private attributes may differ between releases, without breaking its pickles.

    A pickle from another release is rebuilt from the constructor's arguments. Within a release
    all attributes are restored as they are, which keeps `copy.deepcopy` exact and fast.
    """

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_release": _get_release()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if vars(self).pop("_release", None) != _get_release():
            self._derive_attributes()
            if not is_package_definition(
                type(self)
            ):  # A subclass may have overwritten `n_features` and others.
                vars(self).update({name: state[name] for name in state if name[0] != "_"})

    def _derive_attributes(self) -> None:
        """Run this package's `__post_init__`. That of a user's subclass must not run twice."""
        package_class: Any = next(filter(is_package_definition, type(self).__mro__))
        if hasattr(package_class, "__post_init__"):
            package_class.__post_init__(self)


@cache
def _get_release() -> str:
    return str(import_module("valuecast").__version__)
