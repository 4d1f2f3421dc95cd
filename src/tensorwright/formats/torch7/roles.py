"""What a Lua field is for. A module saves its scratch space and gradients beside its weights."""

import re

from tensorwright.core.tensor import Role
from tensorwright.formats.torch7.objects import Table

_WORK = re.compile(
    r"""_.*|.*([bB]uffer|[oO]utput|[iI]nput|Desc|Size).*|(save|batch)_.*|tmp.*|temp.*
    |indices|noise|ones|centered|normalized|std|scale|mask|reserve|dropoutStates|workspace|inp|diff
    |cells?|gates|[hc]0|grad_[hcx]0?|gradCells|gradWeightBuf2?|weightBuf|extraBuffer|weightPartial
    |forwardnodes|backwardnodes|innode|outnode|fg|bg|outnodes|flattenedParams""",
    re.VERBOSE,
)
_OPTIMIZER = re.compile(r"optim.*|(opt|sgd|adam|rms|rmsprop|adagrad|adadelta)_?(state|config)s?", re.IGNORECASE)
_OPTIMIZER_FIELDS = ("evalCounter", "dfdx", "denom", "paramVariance")
_GRADIENT = re.compile(r"grad(s|ients?|[A-Z_].*)?")


def role_of(owner: Table, key: str, inherited: Role | None) -> Role | None:
    """The role of whatever lies under a key, or None where nothing has said yet."""
    if owner.is_module:
        return _in_module(owner, key)
    if inherited:
        return inherited
    if _OPTIMIZER.fullmatch(key) or not owner.fields.keys().isdisjoint(_OPTIMIZER_FIELDS):
        return "optimizer"
    return "gradient" if _GRADIENT.fullmatch(key) else None


def _in_module(module: Table, key: str) -> Role | None:
    if key in ("weight", "bias", "weights", "biases") and "Criterion" not in module.kind:
        return "weight"
    if key in ("hiddenInput", "cellInput"):  # a cuDNN RNN's initial state
        return "buffer"
    if _WORK.fullmatch(key) and (key.startswith(("_", "grad")) or not _has_gradient(module, key)):
        return "work"
    if _GRADIENT.fullmatch(key):
        return "gradient"
    # What an unknown class keeps and does not train may still be needed to run it.
    return "weight" if _has_gradient(module, key) else "buffer"


def _has_gradient(module: Table, key: str) -> bool:
    names = (f"grad{key[:1].upper()}{key[1:]}", f"grad_{key}")
    activation = key.lower().endswith(("input", "output", "inputs", "outputs")) or key in ("h0", "c0", "cells")
    return not activation and any(name in module.fields for name in names)
