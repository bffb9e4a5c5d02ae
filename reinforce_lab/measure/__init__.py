"""Measure a run: its curves, its variance, the audit, and statistics over seeds."""
