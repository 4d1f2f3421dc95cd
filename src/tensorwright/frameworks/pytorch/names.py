"""Other frameworks' layer names as paths that a PyTorch module can have."""

import re

# Lua counts a container's children from 1, in a field whose name is a method of nn.Module.
_LUA_CHILD = re.compile(r"(?<![^.])modules\.([1-9]\d{0,8})(?![^.])")
# Attributes of nn.ModuleDict that other frameworks might name a layer; a child may not shadow one.
_TAKEN = {"modules", "children", "parameters", "buffers", "forward", "training", "train", "eval", "type", "to", "apply"}
_TAKEN |= {"keys", "values", "items", "update", "pop", "clear", "compile", "float", "double", "half", "cpu", "cuda"}


def module_name(name: str, framework: str | None) -> str:
    if framework == "torch7":
        name = _LUA_CHILD.sub(lambda match: str(int(match[1]) - 1), name)
    parts = [re.sub(r"\W", "_", part) for part in re.split(r"[./]", name) if part]
    return ".".join(f"{part}_" if part in _TAKEN else part for part in parts)
