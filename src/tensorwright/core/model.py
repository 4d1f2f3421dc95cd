"""An open model file: a read-only mapping from names to lazy tensors."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, ValuesView
from contextlib import ExitStack
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from tensorwright.core.errors import parsing
from tensorwright.core.tensor import Tensor

if TYPE_CHECKING:
    from tensorwright.core.graph import Graph
    from tensorwright.core.layers import Layer


class Model(Mapping[str, Tensor]):
    """What a reader found. Tensors keep the order given; a name that repeats gets "#2", "#3" and so on."""

    def __init__(
        self,
        format: str,
        tensors: Iterable[Tensor],
        *,
        framework: str | None = None,
        producer: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        graphs: Callable[[], list[Graph]] = list,
        outlines: Callable[[], list[Graph]] | None = None,
        aliases: Mapping[str, str] | None = None,
        notes: Iterable[str] = (),
        native: Any = None,
    ) -> None:
        self.format = format
        self.framework = framework  # whose names and layouts the tensors have, where the file says
        self.producer = producer
        self.metadata = dict(metadata or {})  # plain JSON values: epoch, configuration
        self.aliases = dict(aliases or {})  # a tied name that was not saved -> the name that was
        self.notes = list(notes)  # what the user should know: a part that was passed over, a missing data file
        self.native = native  # the format's own document, for the framework that interprets it
        self._load_graphs, self._load_outlines = graphs, outlines
        self._tensors: dict[str, Tensor] = {}
        repeats: dict[str, int] = {}
        for tensor in tensors:
            name = tensor.name
            while tensor.name in self._tensors:
                repeats[name] = repeats.get(name, 1) + 1
                tensor.name = f"{name}#{repeats[name]}"
            self._tensors[tensor.name] = tensor
        # Opening fills these in.
        self.path = Path()
        self.files: list[Path] = []
        self.resources = ExitStack()
        self.recognise: Callable[[Model], list[Layer]] = lambda model: []

    def __getitem__(self, name: str) -> Tensor:
        return self._tensors[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)

    def values(self) -> ValuesView[Tensor]:
        return self._tensors.values()

    @cached_property
    def graphs(self) -> list[Graph]:
        """Every graph in the file, the one to run first."""
        with parsing(self.path):
            return self._load_graphs()

    @cached_property
    def outlines(self) -> list[Graph]:
        """The main graphs with their inputs and outputs, but without their nodes where those are slow to read."""
        with parsing(self.path):
            return self._load_outlines() if self._load_outlines else self.graphs

    @property
    def graph(self) -> Graph | None:
        return self.graphs[0] if self.graphs else None

    @cached_property
    def layers(self) -> list[Layer]:
        """The layers that are recognised, in the model's order."""
        with parsing(self.path):
            return self.recognise(self)

    @cached_property
    def ties(self) -> dict[str, str]:
        """Each name that is only another name for a tensor -> that tensor's first name."""
        first: dict[Hashable, str] = {}
        ties = {}
        for name, tensor in self._tensors.items():
            if 0 not in tensor.shape:
                owner = first.setdefault((tensor.values.place, tensor.shape, tensor.element.name), name)
                if owner != name:
                    ties[name] = owner
        return ties | self.aliases

    def replacing(self, tensors: Iterable[Tensor]) -> Model:
        """The same open model, with these tensors in place of those of the same names."""
        twin = copy(self)
        twin._tensors = self._tensors | {tensor.name: tensor for tensor in tensors}
        for derived in ("layers", "ties"):
            vars(twin).pop(derived, None)
        return twin

    def close(self) -> None:
        self.resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Model({str(self.path)!r}, format={self.format!r}, {len(self)} tensors)"
