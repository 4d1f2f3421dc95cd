"""Changing a model's graph."""

from tensorwright.editing.job import Edit as Edit
from tensorwright.editing.job import edit as edit
