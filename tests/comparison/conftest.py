import numpy as np
import pytest

import tensorwright as tw


@pytest.fixture
def save(tmp_path):
    """Write arrays with the safetensors library."""
    from safetensors import TensorSpec, serialize_file

    def write(name, tensors, metadata=None):
        arrays = {key: np.array(value, order="C") for key, value in tensors.items()}
        specs = {
            key: TensorSpec(dtype=x.dtype.name, shape=x.shape, data_ptr=x.ctypes.data, data_len=x.nbytes)
            for key, x in arrays.items()
        }
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        serialize_file(specs, path, metadata)
        return path

    return write


@pytest.fixture
def compare(save):
    """Diff dicts of arrays, or bare arrays, as files in the order given."""

    def run(*models, **options):
        models = [model if isinstance(model, dict) else {"fc.weight": model} for model in models]
        return tw.diff([save(f"{k:03}.safetensors", model) for k, model in enumerate(models)], **options)

    return run


@pytest.fixture
def normal():
    rng = np.random.default_rng(0)
    return lambda *shape: rng.standard_normal(shape, dtype=np.float32)
