"""Unpickling only: a pickle of release 0.1.0 names this class for a user's map in a `Concat`."""

from valuecast.features.internal.validated import ValidatedFeatureMap


class Foreign:
    def __new__(cls) -> ValidatedFeatureMap:  # type: ignore[misc]
        return object.__new__(ValidatedFeatureMap)
