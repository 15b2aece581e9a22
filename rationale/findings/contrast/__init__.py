"""Contrast what the user asked for with what the reply gave and what else the results held."""
