"""What is in a model file."""

import os
from dataclasses import dataclass

from tensorwright import frameworks
from tensorwright.core.result import Result
from tensorwright.core.tensor import MODEL_ROLES, Tensor


@dataclass
class Summary(Result):
    command = "show"

    format: str
    tensors: list[Tensor]


def show(path: str | os.PathLike[str], *, all: bool = False) -> Summary:
    with frameworks.open(path) as model:
        return Summary(model.format, [t for t in model.values() if all or t.role in MODEL_ROLES])
