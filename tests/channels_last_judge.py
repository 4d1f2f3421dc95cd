"""Neutral layers run by real PyTorch, to set beside what Keras or Flax computes."""

import numpy as np


def run(layer, x, **settings):
    """A neutral layer in PyTorch, on values laid out channels last."""
    import torch
    from torch.nn import functional

    w = {name: torch.from_numpy(np.asarray(weight)) for name, weight in layer.weights.items()}
    x, settings = torch.as_tensor(x), layer.settings | settings
    if layer.kind == "dense":
        return functional.linear(x, **w)
    if layer.kind == "embedding":
        return w["weight"][x]
    if layer.kind == "layer_norm":
        return functional.layer_norm(x, w["weight"].shape, **w, eps=settings["epsilon"])
    if layer.kind == "recurrent":
        rnn = layer.rnn
        make = {"lstm": torch.nn.LSTM, "gru": torch.nn.GRU}.get(rnn.cell, torch.nn.RNN)
        options = {"nonlinearity": "relu"} if rnn.cell == "relu" else {}
        module = make(rnn.input_size, rnn.hidden_size, batch_first=True, bidirectional=rnn.bidirectional, **options)
        module.load_state_dict({name: 0 * value for name, value in module.state_dict().items()} | w)
        return module(x)[0].detach()
    if layer.kind == "attention":
        q, k, v = (
            functional.linear(x, w[f"{part}_weight"], w[f"{part}_bias"]).unflatten(-1, (settings["heads"], -1))
            for part in "qkv"
        )
        mixed = functional.scaled_dot_product_attention(*(part.transpose(1, 2) for part in (q, k, v)))
        return functional.linear(mixed.transpose(1, 2).flatten(2), w["out_weight"], w["out_bias"])
    x = x.movedim(-1, 1)
    if layer.kind == "batch_norm":
        x = functional.batch_norm(x, **w, eps=settings["epsilon"])
    elif layer.kind == "prelu":
        x = functional.prelu(x, **w)
    else:
        x = getattr(functional, f"{layer.kind}{x.ndim - 2}d")(x, **w, groups=settings["groups"])
    return x.movedim(1, -1)
