"""What the streams that can be stored have in common."""

from collections.abc import Hashable
from typing import Any

from valuecast.errors import ModelFileError
from valuecast.files import FilePath
from valuecast.modelfile.format import VERSION, write
from valuecast.modelfile.registry import STREAM_KINDS, resolve_tag
from valuecast.modelfile.tree import Tree


class StorableStream:
    """Saves and pickles a stream as its tree, so that neither names its internal classes."""

    def to_tree(self) -> Tree:
        raise NotImplementedError

    def _get_custom_settings(self) -> dict[str, Any]:
        """The settings that hold the user's code, which a pickle keeps beside the tree."""
        return {}

    def save(self, path: FilePath) -> None:
        """Write the stream with its open episodes, for `valuecast.load_stream`.

        Args:
            path: the file. If writing fails, any earlier one is left as it was.
        """
        write(path, self.to_tree())

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_stream, (VERSION, self.to_tree(), self._get_custom_settings())


def restore_stream(version: int, tree: Tree, custom_settings: dict[str, Any]) -> Any:
    """The only function that a pickled stream names, so its name and module must not change."""
    if version > VERSION:
        raise ModelFileError(
            t"This stream has format {version}. Upgrade valuecast to open it.",
            code="model_file.newer_format",
        )
    return resolve_tag(tree["kind"], STREAM_KINDS).from_tree(tree, **custom_settings)


def restore_episode_name(name: Any) -> Hashable:
    """A file stores the tuples in an episode's name as lists."""
    return tuple(map(restore_episode_name, name)) if isinstance(name, list) else name
