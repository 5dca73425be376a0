"""Restoring what a model learned as part of something larger, such as a stream."""

from typing import Any

from valuecast.modelfile import Tree
from valuecast.models.base import ValueModel
from valuecast.models.state import describe_settings, select_custom_settings


def get_custom_settings(model: ValueModel) -> dict[str, Any]:
    """The settings that hold the user's code, which a tree does not store."""
    return select_custom_settings(model.get_params(deep=False), describe_settings(model))


def restore_learned[Model: ValueModel](model: Model, learned: Tree) -> Model:
    """A model with the settings of `model`, and the state `learned` from a model's tree."""
    return model.from_tree(model.to_tree() | {"learned": learned}, **get_custom_settings(model))
