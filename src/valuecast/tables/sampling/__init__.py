"""Drawing the sample on which a schema is inferred and candidates are compared."""
