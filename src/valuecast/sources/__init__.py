"""Experience from other libraries."""

from valuecast.sources.gym import collect, learning_wrapper
from valuecast.sources.minari import from_minari
from valuecast.sources.spaces import flatten

__all__ = ["collect", "flatten", "from_minari", "learning_wrapper"]
