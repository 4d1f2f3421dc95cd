"""Tensors, models, graphs and layers. Nothing here knows a file format, and NumPy loads only with values."""
