"""Real Flax computes, and real PyTorch must get the same from the neutral weights."""

import numpy as np
import pytest
from channels_last_judge import run

import tensorwright as tw

MODULES = {
    "dense": ((4,), lambda nn: nn.Dense(4)),
    "conv": ((6, 5, 3), lambda nn: nn.Conv(3, (3, 2), padding="VALID")),
    "transposed": ((4, 5, 3), lambda nn: nn.ConvTranspose(2, (3, 2), padding="VALID")),
    "transposed as in Keras": ((4, 3), lambda nn: nn.ConvTranspose(2, (3,), padding="VALID", transpose_kernel=True)),
    "batch norm": ((4, 3), lambda nn: nn.BatchNorm(use_running_average=True, epsilon=1e-6)),
    "layer norm": ((4, 3), lambda nn: nn.LayerNorm()),
    "attention": ((5, 4), lambda nn: nn.MultiHeadAttention(2, qkv_features=6)),
    "lstm": ((5, 3), lambda nn: nn.RNN(nn.OptimizedLSTMCell(3))),
    "gru": ((5, 3), lambda nn: nn.RNN(nn.GRUCell(4))),
}


@pytest.mark.parametrize("name", MODULES)
def test_pytorch_computes_what_flax_does(tmp_path, name):
    import jax
    from flax import linen, serialization

    shape, make = MODULES[name]

    class Net(linen.Module):
        @linen.compact
        def __call__(self, x):
            return make(linen)(x)

    rng = np.random.default_rng(0)
    x = rng.standard_normal((2, *shape), dtype=np.float32)
    shapes = jax.eval_shape(lambda: Net().init(jax.random.key(0), x))
    variables = jax.tree.map(lambda leaf: rng.uniform(0.05, 0.5, leaf.shape).astype("f4"), shapes)
    (tmp_path / "a").write_bytes(serialization.to_bytes(variables))
    with tw.open(tmp_path / "a") as model:
        (layer,) = model.layers
        assert sorted(layer.sources) == sorted(model) and layer.obstacle is None
        found = run(layer, x, epsilon=1e-6, groups=1)
    np.testing.assert_allclose(found, jax.jit(Net().apply)(variables, x), atol=1e-4)


def test_what_shapes_do_not_settle(tmp_path):
    from flax import serialization

    one = np.ones(3, "f4")
    modules = {
        "ConvTranspose_0": {"kernel": np.ones((2, 3, 3), "f4"), "bias": one},
        "BatchNorm_0": {"scale": one, "bias": one},
        "Embed_0": {"embedding": np.ones((5, 3), "f4")},
        "heads": {"kernel": np.ones((3, 2, 4), "f4")},
    }
    (tmp_path / "a").write_bytes(serialization.to_bytes({"params": modules}))
    with tw.open(tmp_path / "a") as model:
        transposed, norm, embedding = model.layers
    assert "transpose_kernel" in transposed.obstacle and "batch_stats" in norm.obstacle
    assert (embedding.name, embedding.kind) == ("Embed_0", "embedding")


def test_gpt2s_square_projections_lie_as_their_neighbours_do(tmp_path):
    from flax import serialization

    square = np.arange(4, dtype="f4").reshape(2, 2)
    modules = {
        "c_attn": {"kernel": np.ones((6, 2), "f4"), "bias": np.ones(6, "f4")},
        "c_proj": {"kernel": square, "bias": np.ones(2, "f4")},
        "stacked_norms": {"scale": square, "bias": square},
        "from_heads": {"kernel": np.ones((3, 4, 2), "f4"), "bias": np.ones(2, "f4")},
    }
    (tmp_path / "a").write_bytes(serialization.to_bytes(modules))
    with tw.open(tmp_path / "a") as model:
        wide, projection = (np.asarray(layer.weights["weight"]) for layer in model.layers)
    assert wide.shape == (6, 2) and np.array_equal(projection, square)
