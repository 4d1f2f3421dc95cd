"""A GGUF file against the Hugging Face model that llama.cpp's converter made it from."""

import re
from collections import defaultdict
from dataclasses import replace

from tensorwright.core import views
from tensorwright.core.model import Model
from tensorwright.core.tensor import Tensor
from tensorwright.pairing.names import unwrapped
from tensorwright.pairing.pairs import Pair, Pairing

# Architectures whose rotary embedding the converter changes from halves to interleaved pairs.
_INTERLEAVED = {
    *("llama", "arctic", "arcee", "baichuan", "chameleon", "deci", "deepseek", "granite", "granitemoe"),
    *("internlm2", "minicpm", "mistral3", "olmo", "smollm3", "xverse"),
}
_CONV1D = ("attn_qkv.weight", "attn_output.weight", "ffn_up.weight", "ffn_down.weight")  # GPT-2 stores (in, out)
_ROOTS = ("", "model.", "transformer.")  # a bare model's names lack the root that the map expects
_EXPERT = re.compile(r"(?<=\.experts)\.(\d+)(?=\.)")
_SUFFIXES = (".weight", ".bias")


def through_gguf_names(pairing: Pairing) -> None:
    formats = [model.format for model in pairing.models]
    if formats.count("gguf") != 1 or not (pairing.left and pairing.right):
        return
    side = formats.index("gguf")
    converted, source = pairing.models[side], pairing.models[1 - side]
    targets = _targets(converted, [*pairing.sides[1 - side], *source.aliases])
    changes: set[str] = set()
    for target, names in targets.items():
        if target not in pairing.sides[side]:
            continue
        kept = tuple(source.aliases.get(name, name) for name in names)
        original = _as_converted(converted, target, [source[name] for name in kept], changes)
        original = replace(original, name=_EXPERT.sub(".*", names[0]))
        if side:
            pairing.add(Pair(original, converted[target], "gguf names", kept, (target,)))
        else:
            pairing.add(Pair(converted[target], original, "gguf names", (target,), kept))
    if changes:
        pairing.notes.append(f"Allowed for what llama.cpp's converter does: {'; '.join(sorted(changes))}.")
    if targets:
        _pass_over_derived(pairing)


def _targets(converted: Model, names: list[str]) -> dict[str, list[str]]:
    """GGUF name -> the source's tensor, or its experts in order."""
    import gguf

    architecture = converted.metadata.get("general.architecture")
    known = {name: key for key, name in gguf.MODEL_ARCH_NAMES.items()}.get(str(architecture))
    if known not in gguf.MODEL_TENSORS:
        return {}
    blocks = {name.split(".")[1] for name in converted if name.startswith("blk.")}
    name_map = gguf.get_tensor_name_map(known, len(blocks))
    found: dict[str, dict[int, str]] = defaultdict(dict)
    for name in names:
        plain, expert = _EXPERT.sub("", unwrapped(name)), _EXPERT.search(name)
        spellings = [root + plain for root in _ROOTS] + [plain.partition(".")[2]]
        if target := next(filter(None, (name_map.get_name(s, _SUFFIXES) for s in spellings)), None):
            found[target].setdefault(int(expert[1]) if expert else 0, name)
    return {target: [experts[k] for k in sorted(experts)] for target, experts in found.items()}


def _as_converted(converted: Model, target: str, tensors: list[Tensor], changes: set[str]) -> Tensor:
    architecture, tensor = converted.metadata["general.architecture"], tensors[0]
    if len(tensors) > 1 and len({(t.shape, t.element) for t in tensors}) == 1:
        changes.add("experts stacked")
        return views.concatenate([views.reshape(t, (1, *t.shape)) for t in tensors])
    if architecture == "gpt2" and target.endswith(_CONV1D):
        changes.add("GPT-2's matrices transposed")
        return views.transpose(tensor)
    if architecture in _INTERLEAVED and (part := re.search(r"\.attn_([qk])\.", target)) and tensor.ndim:
        heads = converted.metadata.get(f"{architecture}.attention.head_count")
        if part[1] == "k":
            heads = converted.metadata.get(f"{architecture}.attention.head_count_kv", heads)
        if isinstance(heads, int) and heads > 0 and tensor.shape[0] % (2 * heads) == 0:
            changes.add("rows of q and k interleaved within heads")
            halves = views.reshape(tensor, (heads, 2, tensor.shape[0] // heads // 2, -1))
            return views.reshape(views.transpose(halves, (0, 2, 1, 3)), tensor.shape)
    return tensor


def _pass_over_derived(pairing: Pairing) -> None:
    """Tables that follow from the configuration: one side stores them and the other works them out."""
    derived = re.compile(r"^rope_(freqs|factors)|\.(inv_freq|position_ids|masked_bias)$|\.attn\.bias$")
    pairing.pass_over("masks and position tables that follow from the configuration", lambda t: derived.search(t.name))
