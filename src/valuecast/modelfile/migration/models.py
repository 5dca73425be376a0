"""Format 1 trees of linear, neural and PyTorch models."""

from valuecast.modelfile.migration.learners import migrate_linear_state
from valuecast.modelfile.migration.networks import migrate_neural_state, migrate_torch_state
from valuecast.modelfile.tree import Tree

_STATE_MIGRATIONS = {
    "linear": migrate_linear_state,
    "neural": migrate_neural_state,
    "torch": migrate_torch_state,
}


def migrate_value_model(tree: Tree) -> Tree:
    if not tree["learned"]:
        return tree
    learned = _STATE_MIGRATIONS[tree["kind"]](tree["learned"], tree["settings"])
    # Format 1 does not record terminations, so its streams count as having a finite sum.
    return tree | {"learned": learned | {"sum_evidence": [True, True]}}
