"""`valuecast inspect`: how a log is parsed, and a command to start from."""

from valuecast.tables.inspection.summary import inspect_table

__all__ = ["inspect_table"]
