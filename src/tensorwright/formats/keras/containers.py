"""The containers that Keras saves in, each read into one kind of model."""

import json
from typing import Any

from tensorwright.core.errors import FormatError, parsing
from tensorwright.core.graph import Graph
from tensorwright.core.model import Model
from tensorwright.core.source import Source
from tensorwright.core.tensor import Tensor
from tensorwright.formats.folders import read_json, shard
from tensorwright.formats.keras import named, numbered
from tensorwright.formats.keras.architecture import Architecture, parse
from tensorwright.formats.probe import Probe
from tensorwright.storage import hdf5

WEIGHTS = "model.weights.h5"


def is_keras(probe: Probe) -> bool:
    return named.layer_group(probe.hdf5) is not None or numbered.is_numbered(probe.hdf5)


def read_hdf5(probe: Probe) -> Model:
    file = probe.hdf5
    if named.layer_group(file) is None:
        return _numbered(_tree(probe.source, probe, file), {}, {}, probe)
    facts = {key: hdf5.attribute(file.id, key) for key in ("keras_version", "backend", "model_config")}
    config, training = _json(facts["model_config"]), _json(hdf5.attribute(file.id, "training_config"))
    architecture = _architecture(config, facts, probe)
    notes: list[str] = []
    tensors = named.read(file, probe.source, architecture, notes)
    return _model("keras-h5", tensors, architecture, _training(training), notes)


def read_zip(probe: Probe, folder: str) -> Model:
    archive = probe.archive
    if folder + WEIGHTS not in archive:
        raise FormatError(f"{probe.path} has no {WEIGHTS}; weights that Keras saved as npz are not read")
    documents = (folder + "config.json", folder + "metadata.json")
    config, facts = (_json(archive.read(name) if name in archive else None) for name in documents)
    model = _numbered(_tree(archive[folder + WEIGHTS], probe), config, facts, probe)
    if assets := [name for name in archive if name.startswith(f"{folder}assets/")]:
        model.notes.append(f"Assets are not tensors, and were passed over: {', '.join(assets[:5])}.")
    return model


def read_folder(probe: Probe, weights: str) -> Model:
    inner = probe.at(probe.path / weights)
    config, facts = (
        read_json(probe, probe.path / name) if name in probe.names else {} for name in ("config.json", "metadata.json")
    )
    root = _shards(inner) if weights.endswith(".json") else _tree(inner.source, probe)
    return _numbered(root, config, facts, probe)


def read_shards(probe: Probe) -> Model:
    return _numbered(_shards(probe), {}, {}, probe)


def _json(text: str | bytes | None) -> dict[str, Any]:
    return dict(json.loads(text or "{}", parse_constant=str))


def _tree(source: Source, probe: Probe, opened: Any = None) -> numbered.Group:
    root = numbered.Group()
    with parsing(source.name):
        numbered.gather(root, opened or hdf5.open_hdf5(source, probe.resources), source)
    return root


def _shards(index: Probe) -> numbered.Group:
    holders: dict[str, list[str]] = {}
    for group, files in read_json(index, index.path)["weight_map"].items():
        for file in [files] if isinstance(files, str) else files:
            holders.setdefault(file, []).append(group)
    root = numbered.Group()
    for k, (file, groups) in enumerate(sorted(holders.items())):
        with shard(index.side(file), groups):
            source = index.open(index.side(file))
            found = numbered.gather(root, hdf5.open_hdf5(source, index.resources), source, k)
            if lost := [group for group in groups if group.strip("/") not in found]:
                raise FormatError(f"{source.name} does not hold {lost[0]}, which {index.path.name} says it does")
    return root


def _architecture(config: dict[str, Any], facts: dict[str, Any], probe: Probe) -> Architecture:
    version, backend = (str(facts[key]) if facts.get(key) else None for key in ("keras_version", "backend"))
    return Architecture(parse(config, probe.path) if "class_name" in config else None, version, backend)


def _numbered(root: numbered.Group, config: dict[str, Any], facts: dict[str, Any], probe: Probe) -> Model:
    architecture = _architecture(config, facts, probe)
    metadata = {"date_saved": facts.get("date_saved"), **_training(config.get("compile_config") or {})}
    return _model("keras-v3", numbered.tensors(root, architecture), architecture, metadata, [])


def _training(config: dict[str, Any]) -> dict[str, Any]:
    optimizer = config.get("optimizer_config") or config.get("optimizer")
    settings = optimizer.get("config", {}) if isinstance(optimizer, dict) else {}
    facts = {
        "optimizer": optimizer,
        "learning_rate": settings.get("learning_rate", settings.get("lr")),
        "loss": config.get("loss"),
    }
    return {key: _class_or_value(value) for key, value in facts.items()}


def _class_or_value(value: Any) -> Any:
    return str(value["class_name"]).rpartition(">")[2] if isinstance(value, dict) and "class_name" in value else value


def _model(
    format: str, tensors: list[Tensor], architecture: Architecture, metadata: dict[str, Any], notes: list[str]
) -> Model:
    root = architecture.root

    def graphs() -> list[Graph]:
        from tensorwright.formats.keras.graph import graph_of

        names = (tensor.name for tensor in tensors if tensor.role != "optimizer")
        return [graph_of(root, names)[0]] if root and root.is_model else []

    facts = {"name": root and root.get("name"), "class": root and root.kind, "backend": architecture.backend}
    return Model(
        format,
        tensors,
        framework="keras",
        producer=f"Keras {architecture.version}" if architecture.version else "Keras",
        metadata={key: value for key, value in (facts | metadata).items() if value is not None},
        graphs=graphs,
        notes=notes,
        native=architecture,
    )
