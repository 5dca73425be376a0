"""Opening a stored model or stream of any kind."""

from typing import Any

from valuecast import modelfile
from valuecast.errors import ModelFileError, ValuecastError
from valuecast.files import FilePath
from valuecast.modelfile.registry import MODEL_KINDS, STREAM_KINDS, resolve_tag

_INVALID_TREE_ERRORS = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)


def load(path: FilePath, **own: Any) -> Any:
    """Open a model that `save` wrote, ready to predict or to go on learning.

    Args:
        path: the model file.
        **own: a file holds no code. If the model used a feature map or a PyTorch module of your
            own, pass it again as `features=` or `module=`. Stored outputs show whether it is the
            same one.

    Returns:
        A `LinearValue`, `NeuralValue`, `TorchValue` or `TableModel`: whichever was saved.

    Raises:
        ModelFileError: the file is missing or damaged, or a newer release wrote it.
    """
    tree = modelfile.read(path)
    if str(tree.get("kind")) in STREAM_KINDS:
        raise ModelFileError(
            t"{path} holds a stream. Open it with valuecast.load_stream.",
            code="model_file.is_stream",
        )
    return _restore_object(path, tree, MODEL_KINDS, own)


def load_stream(path: FilePath, **own: Any) -> Any:
    """Open a stream with its open episodes, ready for the next `push`.

    Args:
        path: a file that `stream.save` wrote, or a pickled stream. Nothing in a pickle is run.
        **own: as for `load`.

    Returns:
        The stream.

    Raises:
        ModelFileError: the file is missing or damaged, or a newer release wrote it.
    """
    tree = modelfile.read(path)
    if str(tree.get("kind")) in MODEL_KINDS:
        raise ModelFileError(
            t"{path} holds a model. Open it with valuecast.load.", code="model_file.is_model"
        )
    return _restore_object(path, tree, STREAM_KINDS, own)


def _restore_object(
    path: FilePath, tree: modelfile.Tree, kinds: dict[str, str], custom_settings: dict[str, Any]
) -> Any:
    try:
        return resolve_tag(tree["kind"], kinds).from_tree(tree, **custom_settings)
    except ValuecastError as cause:
        raise ModelFileError(t"Cannot open {path}. {cause}", code=cause.code) from None
    except MemoryError:
        raise ModelFileError(
            t"Cannot open {path}: there is not enough memory.", code="model_file.too_large"
        ) from None
    except _INVALID_TREE_ERRORS as cause:
        raise ModelFileError(
            t"{path} holds no model that this release knows ({type(cause).__name__}: {cause}). "
            t"Upgrade valuecast, or fit the model again.",
            code="model_file.invalid",
        ) from cause
