"""Measure a run: its curves, window variance, the probe, the audit, and statistics."""
