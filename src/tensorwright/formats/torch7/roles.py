"""What a Lua field is for. A module saves its scratch space and gradients beside its weights."""

import re

from tensorwright.core.tensor import Role
from tensorwright.formats.torch7.objects import Table

_WORK = re.compile(
    r"_.*|.*[bB]uf(fer)?s?\d*|.*Descs?|save_.*|(grad_)?[hc]0|grad_x|weightPartial|reserve|dropoutStates|workspace"
    r"|forwardnodes|backwardnodes|innode|outnode|fg|bg|flattenedParams"
)
_USUALLY_WORK = re.compile(r"indices|noise|ones|centered|normalized|std|scale|diff|cells?|gates|(tmp|temp|batch_).*")
_ACTIVATION = re.compile("input|output", re.IGNORECASE)
_PARAMETER = re.compile("weight|bias", re.IGNORECASE)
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


def _in_module(module: Table, key: str) -> Role:
    if "Criterion" in module.kind:
        return "work"
    if key in ("weight", "bias"):
        return "weight"
    if key in ("hiddenInput", "cellInput"):  # a cuDNN RNN's initial state
        return "buffer"
    if _WORK.fullmatch(key) or (_ACTIVATION.search(key) and not _PARAMETER.search(key)):
        return "work"
    if _GRADIENT.fullmatch(key):
        return "gradient"
    if f"grad{key[:1].upper()}{key[1:]}" in module.fields or _PARAMETER.search(key):
        return "weight"
    if _USUALLY_WORK.fullmatch(key):
        return "work"
    return "buffer"  # what an unknown class keeps and does not train may still be needed to run it
