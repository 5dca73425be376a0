"""Array routines that the feature maps share."""
