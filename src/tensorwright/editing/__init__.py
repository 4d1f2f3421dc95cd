"""Changing a model's graph."""
