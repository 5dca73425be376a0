"""One reader for each format, and the steps that they share."""
