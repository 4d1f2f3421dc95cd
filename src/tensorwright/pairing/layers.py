"""Two frameworks' models, paired layer by layer in the neutral layout."""

import re
from collections import Counter
from dataclasses import replace
from math import isclose

import numpy as np

from tensorwright import frameworks
from tensorwright.core.conversions import cast, numbers
from tensorwright.core.elements import ELEMENTS
from tensorwright.core.errors import parsing
from tensorwright.core.layers import Layer
from tensorwright.core.model import Model
from tensorwright.core.tensor import Tensor
from tensorwright.frameworks.pytorch import fold_forget_bias, order_columns
from tensorwright.pairing.matching import Match, match_units
from tensorwright.pairing.pairs import Pair, Pairing
from tensorwright.pairing.places import misplaced
from tensorwright.pairing.units import DEFAULT_EPSILON, Unit, fold_norm, norm_effect, split_projections, units

_RECURRENT_DEFAULTS = {"reset_after": True, "gate_activation": "sigmoid"}  # all that PyTorch and cuDNN can do


def layer_by_layer(pairing: Pairing, names: tuple[str, str]) -> None:
    """`names` are the two frameworks."""
    whole = [[unit for layer in layers for unit in units(layer)] for layers in _to_translate(pairing, names)]
    sides = [list(split_projections(whole[k], whole[1 - k])) for k in (0, 1)]
    with np.errstate(all="ignore"):
        matches = match_units(*sides)
        if not matches:
            return
        pairing.conflicts += misplaced(
            (a.place, b.place, a.form) for a, b, method in matches if method == "layer values" and not a.is_constant
        )
        notes: dict[str, None] = {}  # each once, in order
        for side in (0, 1):
            if names[side] in frameworks.CHANNELS_LAST and names[1 - side] not in frameworks.CHANNELS_LAST:
                notes |= dict.fromkeys(_unflatten(matches, side, sides[side], names[1 - side]))
            if names[1 - side] == "onnx":
                notes |= dict.fromkeys(_fold_norms(matches, side, sides[side]))
    for side in (0, 1):
        _claim(pairing.sides[side], sides[side], {(match.left, match.right)[side] for match in matches})
    for match in matches:
        notes |= dict.fromkeys(_pair_weights(pairing, match) + _compare_settings(pairing, match))
    pairing.notes += [f"Compared layer by layer in PyTorch's layout, as {names[0]} against {names[1]}.", *notes]


def _to_translate(pairing: Pairing, names: tuple[str, str]) -> list[list[Layer]]:
    """Each model's layers, less those whose tensors kept their names and shapes, which are compared as stored."""
    found = []
    for model, framework in zip(pairing.models, names, strict=True):
        with parsing(model.path):
            found.append(frameworks.recognise(model, framework))
    kept = {name for name, t in pairing.left.items() if name in pairing.right and pairing.right[name].shape == t.shape}
    for layers in found:  # an exporter stores equal tensors once, and then one name stands for several layers'
        kept -= {name for name, uses in Counter(n for layer in layers for n in layer.sources).items() if uses > 1}
    kept -= {
        name for layers in found for layer in layers if not kept.issuperset(layer.sources) for name in layer.sources
    }
    return [
        _usable(pairing, model, [layer for layer in layers if not kept.issuperset(layer.sources)])
        for model, layers in zip(pairing.models, found, strict=True)
    ]


def _usable(pairing: Pairing, model: Model, recognised: list[Layer]) -> list[Layer]:
    layers = []
    for layer in recognised:
        if layer.settings.get("gate_activation", "") is None:  # an obstacle to porting, but the layout is known
            pairing.notes.append(f"{model.path} does not give the activation of the gates of {layer.name!r}.")
            layers.append(layer)
        elif layer.obstacle:
            pairing.notes.append(f"Layer {layer.name!r} of {model.path} is compared as stored: {layer.obstacle}")
        elif layer.settings.get("forget_bias", 0) is None:
            pairing.notes.append(f"{model.path} does not give the forget bias of {layer.name!r}; none was added.")
            layers.append(layer)
        else:
            layers.append(fold_forget_bias(layer))
    return layers


def _unflatten(matches: list[Match], side: int, own: list[Unit], other: str) -> list[str]:
    """Reorder the columns of dense layers that follow a flatten of a channels-last map."""
    notes = []
    partners = {(m.left, m.right)[side]: (m.left, m.right)[1 - side] for m in matches}
    channels = 0
    for unit in own:
        weight, recorded = unit.main, unit.layer.settings.get("flattened")
        if unit.layer.kind == "conv":
            channels = weight.shape[0]
        elif unit.layer.kind == "dense":
            count, channels = recorded[-1] if recorded else channels, 0
            if unit not in partners or not 1 < count < weight.shape[1] or weight.shape[1] % count:
                continue
            flattened = replace(
                unit.layer, weights=unit.weights, settings={"flattened": (weight.shape[1] // count, count)}
            )
            reordered = replace(unit, weights=order_columns(flattened).weights)
            # An ONNX graph may flatten either way, and a file of weights alone does not say that it flattens.
            if (recorded and other != "onnx") or _distance(reordered, partners[unit]) < _distance(unit, partners[unit]):
                unit.weights = reordered.weights
                notes.append(f"The columns of {weight.name} were put in the order of a channels-first flatten.")
    return notes


def _distance(a: Unit, b: Unit) -> float:
    return float(np.abs(a.sample - b.sample).sum()) if a.form == b.form else np.inf


def _fold_norms(matches: list[Match], side: int, own: list[Unit]) -> list[str]:
    """Fold each batch norm that the export lacks into the layer whose weights it scaled."""
    matched = {(m.left, m.right)[side]: (m.left, m.right)[1 - side] for m in matches}
    norms = [unit for unit in own if unit not in matched and {"running_mean", "running_var"} <= set(unit.weights)]
    effects = [norm_effect(norm) for norm in norms]
    sizes, last_factors = np.array([len(f) for f, _ in effects]), np.array([f[-1] for f, _ in effects])
    notes = []
    for unit in own:
        partner = matched.get(unit)
        if not norms or not partner or unit.form != partner.form or unit.layer.kind not in ("conv", "dense"):
            continue
        if "bias" not in partner.weights:
            continue
        bias, folded = (numbers(u.weights["bias"]) if "bias" in u.weights else 0 for u in (unit, partner))
        if np.array_equal(unit.sample, partner.sample) and (unit.sample.any() or np.all(bias == folded)):
            continue
        ratio = unit.sample @ partner.sample / (unit.sample @ unit.sample)  # NaN for a dead channel: any norm fits
        fitting = np.flatnonzero((sizes == unit.main.shape[0]) & ~(abs(last_factors - ratio) > 0.01 * abs(ratio)))
        if len(fitting):
            factors, offsets = np.array([effects[k] for k in fitting]).swapaxes(0, 1)
            best = fitting[np.argmin(np.abs(bias * factors + offsets - folded).sum(axis=1))]
            fold_norm(unit, norms[best])
            sizes[best] = 0
            assumed = "" if "epsilon" in norms[best].layer.settings else f", taking epsilon as {DEFAULT_EPSILON:g}"
            notes.append(f"Batch norms that the export lacks were folded into the layers before them{assumed}.")
    return notes


def _claim(leftovers: dict[str, Tensor], own: list[Unit], matched: set[Unit]) -> None:
    """A layer with a matched unit is no longer its stored tensors; its other units are left over in their place."""
    claimed = {id(unit.layer) for unit in matched}
    for name in {name for unit in matched for name in (*unit.layer.sources, *unit.absorbed)}:
        leftovers.pop(name, None)
    for unit in own:
        if unit not in matched and id(unit.layer) in claimed:
            leftovers.update({tensor.name: tensor for tensor in unit.weights.values()})


def _pair_weights(pairing: Pairing, match: Match) -> list[str]:
    notes = []
    both = match.left, match.right
    for slot in match.left.weights | match.right.weights:
        a, b = (unit.weights.get(slot) for unit in both)
        if a and b:
            recomputed = any(slot in unit.recomputed for unit in both)
            recomputed |= slot == "running_var" and any(t.name.endswith("running_std") for t in (a, b))
            if recomputed:
                notes.append("Added biases and other recomputed values are compared to float32 rounding.")
            elif {a.element.name, b.element.name} == {"float32", "float64"}:
                a, b = (cast(t, ELEMENTS["float32"]) if t.element.bits == 64 else t for t in (a, b))
                notes.append("float64 weights were rounded to float32, in which the other model computes.")
            pairing.pairs.append(Pair(a, b, match.method, both[0].layer.sources, both[1].layer.sources, recomputed))
        elif tensor := a or b:
            if tensor.ndim == 1 and re.search("weight|bias", slot) and (numbers(tensor) == (slot == "weight")).all():
                notes.append("A bias of zeros, or a scale of ones, counts as equal to none.")
            else:
                pairing.sides[a is None][tensor.name] = tensor
    return notes


def _compare_settings(pairing: Pairing, match: Match) -> list[str]:
    """Equal weights do not make equal layers. Returns what only one file settles."""
    a, b = match.left.layer, match.right.layer
    ours, theirs = (_settings(layer) for layer in (a, b))
    for key in ours.keys() & theirs.keys():
        x, y = ours[key], theirs[key]
        if not (isclose(x, y, rel_tol=1e-6) if isinstance(x, float) and isinstance(y, float) else x == y):
            name = a.name or b.name or "The layer"
            pairing.conflicts.append(f"{name} has {key} {x} in the first file and {y} in the second")
    if ("epsilon" in ours) != ("epsilon" in theirs):
        epsilon = (ours | theirs)["epsilon"]
        if f"{epsilon:g}" != f"{DEFAULT_EPSILON:g}":
            return [f"One file's norms have epsilon {epsilon:g}. The other does not record it: check its code."]
    return []


def _settings(layer: Layer) -> dict[str, object]:
    defaults = _RECURRENT_DEFAULTS if layer.rnn and layer.rnn.cell in ("lstm", "gru") else {}
    stated = {key: value for key, value in layer.settings.items() if key == "epsilon" or key in defaults}
    return {key: value for key, value in (defaults | stated).items() if value is not None}
