"""Runs and cases over time."""
