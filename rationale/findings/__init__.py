"""Detectors of what is wrong with a turn. Each module has one, and `analysis.py` runs them all."""
