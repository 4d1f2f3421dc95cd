"""Whether a LoRA adapter is really in a merged model: merged = base + scale * B A."""

import json
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from tensorwright.comparison.figures import Block
from tensorwright.comparison.measuring import equal
from tensorwright.comparison.relations import arithmetic
from tensorwright.comparison.results import AdapterCheck, AdapterStatus
from tensorwright.comparison.tracks import Track
from tensorwright.core import blocks
from tensorwright.core.conversions import numbers
from tensorwright.core.elements import Array
from tensorwright.core.errors import RequestError, parsing
from tensorwright.core.floats import epsilon, rounded
from tensorwright.core.model import Model
from tensorwright.core.tensor import Tensor
from tensorwright.core.values import covering
from tensorwright.pairing.names import unwrapped

_DOWN = re.compile(r"(?P<target>.*)\.lora_(?P<half>A|down|embedding_A)(\.[^.]+)??(\.weight)?")
_UP = {"A": "B", "down": "up", "embedding_A": "embedding_B"}


class _Update(NamedTuple):
    """The product `up @ down` is in the layout of the weight that it updates."""

    up: Array
    down: Array
    rounding: float  # of the type that the adapter is stored in


class _Sums(NamedTuple):
    """Sums of squares and products over a tensor."""

    product: float  # B A
    moved: float  # merged - base
    along: float  # (merged - base) . B A
    expected: float  # base + scale * B A as it would be stored, less base
    residual: float  # merged, less that
    merged: float


def check_adapter(adapter: Model, tracks: Sequence[Track], notes: list[str]) -> list[AdapterCheck]:
    config = _config(adapter)
    if config.get("use_dora") or any("lora_magnitude_vector" in name for name in adapter):
        raise RequestError(f"{adapter.path} is a DoRA adapter, which also rescales each row; only LoRA can be checked")
    targets = _targets(tracks)
    checks, used = [], set()
    for name, down in adapter.items():
        if not (match := _DOWN.fullmatch(name)):
            continue
        up = adapter.get(name[: match.start("half")] + _UP[match["half"]] + name[match.end("half") :])
        if up is None or min(up.ndim, down.ndim) < 2 or up.shape[1] != down.shape[0] or not down.size:
            raise RequestError(f"{adapter.path}: {name} has no second half of the same rank")
        alpha = adapter.get(f"{match['target']}.alpha")
        used |= {name, up.name, alpha and alpha.name}
        target = unwrapped(match["target"])
        scale = _scale(config, target, down.shape[0], alpha)
        transposed = match["half"] == "embedding_A" or config.get("fan_in_fan_out")
        checks.append(_check(target, targets.get(_key(target)), _update(up, down), scale, transposed))
    if not config and not any(name.endswith(".alpha") for name in adapter):
        notes.append("No adapter_config.json lies beside the adapter, so its scale was fitted, and not checked.")
    others = []
    for name in [name for name in adapter if name not in used]:
        track = targets.get(_key(unwrapped(name).removesuffix(".weight")))
        if check := track and _check_whole(adapter[name], track):
            checks.append(check)
        else:
            others.append(name)
    if others:
        notes.append(f"{len(others):,} of the adapter's tensors are not LoRA halves and were not checked: {others[0]}.")
    return checks


def _check_whole(saved: Tensor, track: Track) -> AdapterCheck | None:
    """An adapter holds some tensors whole, such as a new head or trained biases, and a merge copies them."""
    base, merged = filter(None, track.tensors)
    if saved.shape != merged.shape:
        return None
    status: AdapterStatus = "not applied" if base.shape == merged.shape and _is_copy(base, merged) else "differs"
    if _is_copy(saved, merged):
        status = "no effect" if status == "not applied" else "applied"
    return AdapterCheck(base.name, status, None, None)


def _is_copy(a: Tensor, b: Tensor) -> bool:
    return equal(a, b) or (a.element is not b.element and arithmetic.cast(a, b) is not None)


def _config(adapter: Model) -> Mapping[str, Any]:
    path = (adapter.path if adapter.path.is_dir() else adapter.path.parent) / "adapter_config.json"
    with parsing(path):
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def _key(name: str) -> str:
    """Kohya's adapters write the target's name with underscores, after a prefix of their own."""
    return re.sub(r"^(lora_(unet|te\d?)_)?((model|transformer|unet)_)*", "", name.replace(".", "_"))


def _targets(tracks: Sequence[Track]) -> dict[str, Track]:
    return {_key(unwrapped(t.first.name).removesuffix(".weight")): t for t in tracks if all(t.tensors)}


def _scale(config: Mapping[str, Any], target: str, rank: int, stored_alpha: Tensor | None) -> float | None:
    alpha = numbers(stored_alpha).item() if stored_alpha else config.get("lora_alpha")
    for pattern, value in (config.get("alpha_pattern") or {}).items():
        # PEFT takes these as regular expressions. One from a file could run for ever, and most are plain names.
        if fnmatchcase(f".{target}", "*." + pattern.lstrip("^").replace("\\.", ".").replace(".*", "*")):
            alpha = value
            break
    return None if alpha is None else alpha / (sqrt(rank) if config.get("use_rslora") else rank)


def _update(up: Tensor, down: Tensor) -> _Update:
    rank = down.shape[0]
    return _Update(numbers(up).reshape(-1, rank), numbers(down).reshape(rank, -1), epsilon(up.element))


def _check(target: str, track: Track | None, update: _Update, scale: float | None, transposed: object) -> AdapterCheck:
    if track is None:
        return AdapterCheck(target, "no target", scale, None)
    base, merged = filter(None, track.tensors)
    shape = len(update.up), update.down.shape[1]
    if base.shape == shape[::-1] and (transposed or base.shape != shape):
        update, shape = _Update(update.down.T, update.up.T, update.rounding), shape[::-1]
    if base.shape != merged.shape or base.size != shape[0] * shape[1] or base.shape[0] != shape[0]:
        return AdapterCheck(base.name, "no target", scale, None)
    sums = _sums(base, merged, update, scale or 0)
    fitted = sums.along / sums.product if sums.product else None
    status: AdapterStatus
    if fitted is None:
        status = "no effect" if not sums.moved else "differs"
    elif not sums.moved:
        status = "not applied" if sums.expected or scale is None else "no effect"
    elif scale is not None and _explains(sums, scale, merged, update):
        status = "applied"
    elif _explains(_sums(base, merged, update, fitted), fitted, merged, update):
        status = "applied" if scale is None else "misscaled"
    else:
        status = "differs"
    return AdapterCheck(base.name, status, scale, fitted)


def _explains(sums: _Sums, scale: float, merged: Tensor, update: _Update) -> bool:
    """What is left is no more than rounding, and small beside the update itself."""
    stored = epsilon(merged.element)
    noise = stored * sqrt(sums.merged) / 2 + 4 * max(stored, update.rounding) * abs(scale) * sqrt(sums.product)
    return sqrt(sums.residual) <= min(noise, sqrt(sums.expected) / 3)


def _sums(base: Tensor, merged: Tensor, update: _Update, scale: float) -> _Sums:
    width = update.down.shape[1]

    def add_up(span: tuple[int, int]) -> Array:
        total = np.zeros(len(_Sums._fields))
        pairs = zip(blocks.blocks(base, *span, "even"), blocks.blocks(merged, *span, "odd"), strict=True)
        for start, (raw_base, raw_merged) in zip(range(*span, blocks.BLOCK), pairs, strict=True):
            x, y = (
                Block(raw_base, base.element, "even wide").numbers,
                Block(raw_merged, merged.element, "odd wide").numbers,
            )
            rows, wanted = covering(start, len(x), width)
            product = (update.up[rows.start : rows.stop] @ update.down).ravel()[wanted]
            expected = x + scale * product
            if merged.element.kind == "float":
                expected = rounded(expected, merged.element)
                x = rounded(x, merged.element)  # a cast alone is not the adapter's doing
            moved, due, residual = (y - x).astype(np.float64), expected - x, y - expected
            total += [product @ product, moved @ moved, moved @ product, due @ due, residual @ residual, y @ y]
        return total

    return _Sums(*np.sum(blocks.run(add_up, blocks.spans(base, merged)), axis=0).tolist())
