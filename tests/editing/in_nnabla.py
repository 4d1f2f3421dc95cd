"""Run by real nnabla's interpreter, for test_real_nnabla.py: one JSON request in, one JSON answer out."""

import json
import sys
from pathlib import Path

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import numpy as np
from nnabla.utils import load, save
from nnabla.utils.cli.utility import save_optimizer_states
from nnabla.utils.converter import get_function_info
from nnabla.utils.nnp_graph import NnpLoader


def run(path, x, neutral_norm=None):
    """Load the file as training does, solver state included, and run its executor's network."""
    nn.clear_parameters()
    info = load.load([path], prepare_data_iterator=False)
    loader = NnpLoader(path)
    name = info.proto.executor[0].network_name if info.proto.executor else loader.get_network_names()[0]
    networks = {name: loader.get_network(name, batch_size=len(x)) for name in loader.get_network_names()}
    variables = networks[name].variables
    if neutral_norm:
        variables[f"{neutral_norm}/beta"].d = variables[f"{neutral_norm}/mean"].d
        variables[f"{neutral_norm}/gamma"].d = np.sqrt(variables[f"{neutral_norm}/var"].d + 1e-5)
    [output] = networks[name].outputs.values()
    networks[name].inputs["x"].d = np.array(x)
    output.forward()
    return output.d.tolist()


def call(function, x):
    """A function with the defaults of its Python call."""
    with nn.auto_forward():
        return getattr(F, get_function_info()[function]["snake_name"])(
            nn.Variable.from_numpy_array(np.array(x))
        ).d.tolist()


def solver_state_as_protobuf(path, stem):
    nn.clear_parameters()
    optimizers = load.load([path], prepare_data_iterator=False).optimizers
    config = type("Config", (), {"optimizers": {k: type("Entry", (), {"optimizer": v}) for k, v in optimizers.items()}})
    return save_optimizer_states(stem, ".protobuf", config)[0]


def rare_layers(path, x):
    """Save a network of the layers that no other sample has, and give its output."""
    nn.clear_parameters()
    source = nn.Variable.from_numpy_array(np.array(x))
    h = PF.deconvolution(PF.embed(source, 9, 3), 4, (2, 3), group=2)
    h = PF.prelu(PF.depthwise_convolution(h, (2, 1), multiplier=2), shared=False)
    h = PF.layer_normalization(PF.batch_normalization(h, batch_stat=False, no_bias=True))
    for weight in nn.get_parameters(grad_only=False).values():
        weight.d = np.random.default_rng(weight.size).uniform(0.1, 1, weight.shape).astype(np.float32)
    h.forward()
    save.save(path, {"networks": [{"name": "net", "batch_size": len(x), "outputs": {"y": h}, "names": {"x": source}}]})
    return h.d.tolist()


if __name__ == "__main__":
    answers = [globals()[name](*arguments) for name, *arguments in json.load(sys.stdin)]
    Path(sys.argv[1]).write_text(json.dumps(answers))
