"""The output, described lazily before a byte of it is written, with an account of every source tensor."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tensorwright.core.errors import RequestError
from tensorwright.core.model import Model
from tensorwright.core.tensor import Tensor
from tensorwright.porting.result import Translated


@dataclass
class Plan:
    model: Model
    tensors: dict[str, Tensor] = field(default_factory=dict)
    layers: list[Translated] = field(default_factory=list)
    copied: list[str] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, name: str, tensor: Tensor) -> None:
        if name in self.tensors:
            raise RequestError(
                f"{self.model.path}: tensors {self.tensors[name].name!r} and {tensor.name!r} would both be named "
                f"{name!r}; port them apart with --only, or keep their own names with --raw"
            )
        self.tensors[name] = tensor

    def leave_out(self, names: Sequence[str], reason: str, applies: Callable[[str], bool]) -> list[str]:
        """Record the names that the reason applies to, and return the others."""
        if dropped := [name for name in names if applies(name)]:
            self.left_out[reason] = dropped
        return [name for name in names if not applies(name)]

    def copy(self, names: Sequence[str], wrapper: str = "") -> None:
        """Add source tensors as they are stored, with the names that the file gives only as ties to them."""
        model = self.model
        for name in names:
            self.add(name.removeprefix(wrapper), model[name])
        self.copied += names
        for encoding, number in Counter(model[name].encoding for name in names).items():
            if encoding:
                self.notes.append(
                    f"What was stored as {encoding} is written as plain values ({number:,} of the tensors)."
                )
        self._add_scales(names, wrapper)
        copied = set(names)
        for alias, name in model.aliases.items():
            if name in copied and alias not in model:
                self.add(alias.removeprefix(wrapper), model[name])

    def _add_scales(self, names: Sequence[str], wrapper: str) -> None:
        """Codes mean nothing without their scales, which some formats do not list as tensors."""
        quantized = {name: how for name in names if (how := self.model[name].quantization)}
        listed = {tensor.values.place for tensor in self.model.values()} if quantized else set()
        added = False
        for name, how in quantized.items():
            for suffix, tensor in (("_scale", how.scale), ("_zero_point", how.zero_point)):
                if tensor and tensor.values.place not in listed and name + suffix not in self.model:
                    self.add(name.removeprefix(wrapper) + suffix, tensor)
                    added = True
        if added:
            self.notes.append("Quantized tensors keep their codes: value = (NAME - NAME_zero_point) * NAME_scale.")
