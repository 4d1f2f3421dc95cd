"""Following each tensor from file to file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

from tensorwright.core.model import Model
from tensorwright.core.tensor import Tensor
from tensorwright.pairing import Pair, Pairing, pair


@dataclass(slots=True, eq=False)
class Track:
    tensors: list[Tensor | None]  # one for each file
    method: str = "name"  # the last way of pairing it that was not by name
    sources: tuple[tuple[str, ...], ...] = ()  # for each of two files: the stored tensors behind a view
    recomputed: bool = False

    @property
    def first(self) -> Tensor:
        return next(filter(None, self.tensors))

    def runs(self) -> Iterator[tuple[int, Sequence[Tensor]]]:
        """Each stretch of files in which it has one shape, with the index of the first."""
        shapes = [tensor and tensor.shape for tensor in self.tensors]
        if shapes.count(shapes[0]) == len(shapes):
            yield 0, self.tensors  # type: ignore[misc]  # the usual case, spared a copy
            return
        start = 0
        for shape, group in groupby(shapes):
            stop = start + len(list(group))
            if shape is not None:
                yield start, self.tensors[start:stop]  # type: ignore[misc]  # none of these is missing
            start = stop


def follow(models: Sequence[Model]) -> tuple[list[Track], list[Pairing]]:
    """The tracks, in the first file's order, and the pairing of each file with the next."""
    if len(models) == 2:
        pairing = _pair(models[0], models[1], rearrange=True)
        return _two_files(pairing), [pairing]
    tracks = [Track([tensor]) for tensor in models[0].values()]
    pairings = []
    for k in range(1, len(models)):
        pairings.append(_pair(models[k - 1], models[k], rearrange=False))
        _extend(tracks, pairings[-1], k)
        pairings[-1].pairs.clear()  # a long series would hold a set for every file
    return tracks, pairings


def _pair(left: Model, right: Model, rearrange: bool) -> Pairing:
    pairing = Pairing(left, right)
    if left.format == right.format and left.format in ("onnx", "openvino") and left.keys() != right.keys():
        from tensorwright.comparison.renames import through_graphs

        through_graphs(pairing)
    pair(pairing, rearrange)
    if pairing.left or pairing.right:
        from tensorwright.comparison.renames import by_content

        by_content(pairing)
    return pairing


def _two_files(pairing: Pairing) -> list[Track]:
    position = {name: k for k, name in enumerate(pairing.models[0])}
    placed = [(position.get(found.left_sources[0], len(position)), _track(found)) for found in pairing.pairs]
    placed += [(position.get(name, len(position)), Track([tensor, None])) for name, tensor in pairing.left.items()]
    pairing.pairs.clear()
    tracks = [track for _, track in sorted(placed, key=itemgetter(0))]
    return tracks + [Track([None, tensor]) for tensor in pairing.right.values()]


def _track(found: Pair) -> Track:
    sources = () if found.method == "name" else (found.left_sources, found.right_sources)
    return Track([found.left, found.right], found.method, sources, found.recomputed)


def _extend(tracks: list[Track], pairing: Pairing, k: int) -> None:
    """Add file k to the tracks."""
    onward: dict[str, list[tuple[Tensor, str]]] = {}
    for found in pairing.pairs:
        onward.setdefault(found.left.name, []).append((found.right, found.method))
    arrivals = dict(pairing.right)
    for track in tracks:
        if last := track.tensors[-1]:
            # Tied tracks share a tensor, and part again where a file has both names.
            options = onward.get(last.name, [(None, "name")])
            tensor, method = options.pop(0) if len(options) > 1 else options[0]
            track.method = track.method if method == "name" else method
        else:
            tensor = arrivals.pop(next(filter(None, reversed(track.tensors))).name, None)
        track.tensors.append(tensor)
    tracks += [Track([*[None] * k, tensor]) for tensor in arrivals.values()]
