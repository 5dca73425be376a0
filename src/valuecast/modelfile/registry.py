"""The tags by which a file names classes. No other class can be loaded from a file.

A class is imported only when a file names it. Tags and stored keys never change: to rename or move
a class, or to rename a parameter, edit its entry.
"""

from functools import cache
from pkgutil import resolve_name
from typing import Any

from valuecast.errors import SettingError

VALUE_MODEL_KINDS = {
    "linear": "valuecast:LinearValue",
    "neural": "valuecast:NeuralValue",
    "torch": "valuecast:TorchValue",
}
MODEL_KINDS = VALUE_MODEL_KINDS | {"table": "valuecast:TableModel"}
STREAM_KINDS = {
    "table-stream": "valuecast.tables:TableStream",
    "automatic-stream": "valuecast.automatic.stream:AutomaticStream",
}
PREDICTOR_KINDS = {
    "automatic": "valuecast.automatic.model:AutomaticValue",
    "standardized": "valuecast.tables.predictors.standardized:StandardizedPredictor",
}
SETTINGS_CLASSES = {
    "Aggregation": "valuecast.features:Aggregation",
    "Coarse": "valuecast.features:Coarse",
    "Concat": "valuecast.features:Concat",
    "Custom": "valuecast.features:Custom",
    "Fourier": "valuecast.features:Fourier",
    "Grid": "valuecast.features:Grid",
    "Identity": "valuecast.features:Identity",
    "Leaves": "valuecast.features:Leaves",
    "OneHot": "valuecast.features:OneHot",
    "Polynomial": "valuecast.features:Polynomial",
    "Ramps": "valuecast.features:Ramps",
    "RBF": "valuecast.features:RBF",
    "Tiles": "valuecast.features:Tiles",
    "Decay": "valuecast.learners:Decay",
    "LSTD": "valuecast.learners:LSTD",
    "MonteCarlo": "valuecast.learners:MonteCarlo",
    "NStepTD": "valuecast.learners:NStepTD",
    "SwiftTD": "valuecast.learners:SwiftTD",
    "TD": "valuecast.learners:TD",
    "TrueOnlineTD": "valuecast.learners:TrueOnlineTD",
    "Encoder": "valuecast.automatic.encoding.encoder:Encoder",
    "Fallback": "valuecast.automatic.cold_start:ColdStartModel",
    "Intensity": "valuecast.automatic.intensity:IntensityModel",
    "Levels": "valuecast.automatic.encoding.scaling:InputScaler",
    "Prior": "valuecast.automatic.online_correction:CorrectionPrior",
    "Regimes": "valuecast.automatic.encoding.regimes:Regimes",
    "Seasons": "valuecast.automatic:Seasons",
    "Trends": "valuecast.automatic:Trends",
}
STORED_KEYS: dict[str, dict[str, str]] = {
    "Encoder": {"scaler": "levels", "age_scale": "age_unit", "memoryless": "forgetful"},
    "Fallback": {"value_ranges": "usual", "ramp_width": "ramp"},
    "Levels": {"input_indices": "sources", "parameters": "rules"},
    "Prior": {"weight_statistics": "record"},
}
"""For a tag of `SETTINGS_CLASSES`, the stored key of each parameter that has another name."""


def resolve_tag(tag: str, class_paths: dict[str, str]) -> Any:
    if tag not in class_paths:
        raise SettingError(
            t"The type tag {tag!r} is unknown or misplaced. Upgrade valuecast to load this file.",
            code="model_file.unknown_tag",
        )
    return resolve_name(class_paths[tag])


@cache
def find_settings_tag(cls: type) -> str | None:
    """The tag of exactly this class, or None, as for a user's subclass."""
    for tag, path in SETTINGS_CLASSES.items():
        if path.endswith(f":{cls.__name__}") and resolve_name(path) is cls:
            return tag
    return None
