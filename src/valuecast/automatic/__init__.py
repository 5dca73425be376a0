"""The automatic model: a value function for a log, with no hyperparameters to tune.

Each module imports only from those listed below it:

fit                 cross-validates the candidates and combines them into a model
model, stream       predictions for a whole log, and row by row
online_correction   learning from rows that arrive after the fit
cold_start          values for episodes whose first rows are missing
selection           candidates, folds and ensemble weights
aggregation         LSTD statistics or a subsample of a whole dataset
censoring           values at the rows where episodes are truncated
ridge               LSTD statistics and ridge penalties
encoding            rows to states: scaled inputs, history and seasonality
network, trees      a small neural network; gradient-boosted trees
dataset             chunks of a log that does not fit in memory
log                 the input rows and the metadata of their columns
"""

from valuecast.automatic.encoding.history import Seasons, Trends
from valuecast.automatic.fit import fit_automatic, fit_ridge
from valuecast.automatic.log import Log
from valuecast.automatic.model import AutomaticValue
from valuecast.automatic.selection.folds import compute_holdout_mask
from valuecast.automatic.stream import AutomaticStream

__all__ = [
    "AutomaticStream",
    "AutomaticValue",
    "Log",
    "Seasons",
    "Trends",
    "compute_holdout_mask",
    "fit_automatic",
    "fit_ridge",
]
