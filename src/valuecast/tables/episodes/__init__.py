"""Ordering rows by episode and time, in memory or in chunks."""
