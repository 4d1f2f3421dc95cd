"""A Hugging Face folder, or the index of its shards, as one model. Each file is read by its own format."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from tensorwright import formats
from tensorwright.core.errors import FormatError
from tensorwright.core.model import Model
from tensorwright.core.patterns import natural_order
from tensorwright.core.tensor import Tensor
from tensorwright.formats.folders import SHARD, WEIGHT_SUFFIXES, holds_series, read_json, shard, shard_names
from tensorwright.formats.probe import Probe

# Each in order of preference, as the Hugging Face libraries have it.
_STEMS = (
    "model",
    "diffusion_pytorch_model",
    "pytorch_model",
    "adapter_model",
    "consolidated",
    "flax_model",
    "tf_model",
)
_SUFFIXES = ("safetensors", "bin", "msgpack", "h5")
_WEIGHTS = re.compile(
    rf"(?P<stem>[^.]+)(?P<variant>\.\w+)?\.(?P<suffix>{'|'.join(_SUFFIXES)})(?P<index>\.index(\.\w+)?\.json)?"
)
_CONFIGS = {"config.json": "config", "adapter_config.json": "adapter_config"}
_PIPELINE, _TRAINER = "model_index.json", "trainer_state.json"
_OPTIMIZERS = ("optimizer.pt", "optimizer.bin")  # the Trainer's, and accelerate's
_TOKEN_TABLES = ("model.embed_tokens.weight", "transformer.wte.weight", "wte.weight")


def matches(probe: Probe) -> bool:
    if not probe.is_folder:
        return re.search(r'"weight_map"\s*:\s*\{', probe.text) is not None
    return (_PIPELINE in probe.names or _weights_in(probe) is not None) and not holds_series(probe, probe.names)


def read(probe: Probe) -> Model:
    if not probe.is_folder:
        return _described(_indexed(probe), probe.at(probe.path.parent))
    model = _pipeline(probe) if _PIPELINE in probe.names else _folder(probe)
    candidates = (path for pattern in ("*", "*/*") for path in sorted(probe.path.glob(pattern)))
    others = [
        path for path in candidates if path.name.endswith((*WEIGHT_SUFFIXES, ".onnx")) and path not in probe.opened
    ]
    if others:
        names = ", ".join(path.relative_to(probe.path).as_posix() for path in others[:8])
        more = f" and {len(others) - 8:,} more" if others[8:] else ""
        model.notes.append(f"Other files in the folder were passed over: {names}{more}.")
    return model


def _weights_in(folder: Probe) -> str | None:
    """The file that stands for a folder's model: the weights, their index, or the first of their shards."""
    is_described = any(name in folder.names for name in (*_CONFIGS, _TRAINER, *_OPTIMIZERS))
    ranked = []
    for name in folder.names:
        part = SHARD.fullmatch(name)
        whole = _WEIGHTS.fullmatch(part["stem"] + part["suffix"] if part else name)
        # With no configuration or optimizer beside it, a lone file does not speak for its folder.
        if whole and (part or whole["index"] or (is_described and whole["stem"] in _STEMS)):
            stem = _STEMS.index(whole["stem"]) if whole["stem"] in _STEMS else len(_STEMS)
            form = 2 if part else 1 if whole["index"] else 0
            ranked.append((bool(whole["variant"]), _SUFFIXES.index(whole["suffix"]), stem, form, name, whole["stem"]))
    if not ranked:
        return None
    *_, name, best = min(ranked)
    return name if best in _STEMS or len({entry[-1] for entry in ranked}) == 1 else None


def _folder(folder: Probe) -> Model:
    name = _weights_in(folder)
    assert name
    file = folder.at(folder.path / name)
    if name.endswith(".json"):
        model = _indexed(file)
    elif names := shard_names(name):
        model = _joined([_shard(file, part, ()) for part in names])
    else:
        model = _shard(file, name, None)
    if optimizer := next((name for name in _OPTIMIZERS if name in folder.names), None):
        slots = list(_shard(file, optimizer, None).values())
        for tensor in slots:
            tensor.name, tensor.role = f"optimizer.{tensor.name}", "optimizer"
        model = _like([model], [*model.values(), *slots])
    return _described(model, folder)


def _pipeline(folder: Probe) -> Model:
    """A diffusers pipeline: a model in each subfolder, whose name goes before those of its tensors."""
    index = folder.at(folder.path / _PIPELINE)
    config, parts = read_json(index, index.path), {}
    for name, entry in config.items():
        if isinstance(entry, list) and all(entry) and _weights_in(inner := folder.at(index.side(name))):
            parts[name] = part = _folder(inner)
            for tensor in part.values():
                tensor.name = f"{name}.{tensor.name}"
            part.aliases = {f"{name}.{alias}": f"{name}.{saved}" for alias, saved in part.aliases.items()}
    if not parts:
        raise FormatError(f"{folder.path} holds {_PIPELINE}, but none of the parts that it names has weights")
    model = _like(list(parts.values()), [tensor for part in parts.values() for tensor in part.values()])
    model.metadata = {"config": config | {name: part.metadata.get("config") for name, part in parts.items()}}
    return model


def _indexed(index: Probe) -> Model:
    listed: dict[str, list[str]] = {}
    for tensor, file in read_json(index, index.path)["weight_map"].items():
        listed.setdefault(file, []).append(tensor)
    if not listed:
        raise FormatError(f"{index.path} is an index that lists no tensors")
    return _joined([_shard(index, file, listed[file]) for file in sorted(listed, key=natural_order)])


def _shard(owner: Probe, name: str, listed: Sequence[str] | None) -> Model:
    """One file of weights. `listed` is what an index says it holds, and None if it is not a shard."""
    file = owner.at(owner.side(name) if listed else owner.path.with_name(name))
    with shard(file.path, listed or ()):
        if file.text.startswith("{"):
            raise FormatError(f"{file.path} holds JSON, not weights")
        model = formats.read_probe(file)
    # Keras's and Flax's readers spell names in their own way.
    lost = [tensor for tensor in listed or () if tensor not in model.aliases and tensor not in model]
    if lost and model.framework not in ("keras", "flax"):
        raise FormatError(f"{file.path} lacks {len(lost):,} of the tensors that its index lists, {lost[0]!r} first")
    return model


def _joined(shards: list[Model]) -> Model:
    tensors = [tensor for model in shards for tensor in model.values()]
    if shards[0].format == "safetensors":  # which keeps no order, so a layer can be split between two shards
        tensors.sort(key=lambda tensor: natural_order(tensor.name))
    return _like(shards, tensors)


def _like(parts: list[Model], tensors: list[Tensor]) -> Model:
    first = parts[0]
    return Model(
        first.format,
        tensors,
        framework=first.framework,
        producer=first.producer,
        metadata=first.metadata,
        aliases={alias: saved for part in parts for alias, saved in part.aliases.items()},
        notes=dict.fromkeys(note for part in parts for note in part.notes),
        native=first.native if len(parts) == 1 else None,
    )


def _described(model: Model, folder: Probe) -> Model:
    """Add what the JSON files beside the weights say."""
    for name, key in _CONFIGS.items():
        if name in folder.names:
            model.metadata[key] = read_json(folder, folder.path / name)
    if _TRAINER in folder.names:
        state = read_json(folder, folder.path / _TRAINER)
        facts = {"step": state.get("global_step"), "epoch": state.get("epoch")}
        model.metadata |= {key: value for key, value in facts.items() if value is not None}
    config = model.metadata.get("config")
    if isinstance(config, dict):
        for library in ("transformers", "diffusers"):
            if version := config.get(f"{library}_version") or config.get(f"_{library}_version"):
                model.producer = f"{library} {version}"
        model.aliases = _tied_head(config, model) | model.aliases
    return model


def _tied_head(config: dict[str, Any], names: Collection[str]) -> dict[str, str]:
    """A language model that saved no head uses its table of tokens. Tying is on unless the configuration says not."""
    has_head = any(str(name).endswith(("ForCausalLM", "LMHeadModel")) for name in config.get("architectures") or ())
    if not has_head or not config.get("tie_word_embeddings", True) or any("lm_head" in name for name in names):
        return {}
    return next(({"lm_head.weight": table} for table in _TOKEN_TABLES if table in names), {})
