"""Measure an explainer's accuracy with a labelled set and with controls that need no labels."""
