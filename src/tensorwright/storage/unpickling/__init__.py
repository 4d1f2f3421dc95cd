"""Reading pickles without running them.

`load` turns a pickle into inert records: what it would import is a name, and what it would call is a note of the
arguments. `Contents` then finds the tensors among those records. Nothing here imports or calls what a file names.
"""

from tensorwright.storage.unpickling.contents import Contents, Module
from tensorwright.storage.unpickling.machine import load

__all__ = ["Contents", "Module", "load"]
