import pytest
from safetensors.numpy import save_file


@pytest.fixture
def saved(tmp_path):
    """Write arrays as a safetensors file, and return its path."""

    def save(tensors, metadata=None):
        path = tmp_path / "model.safetensors"
        save_file(tensors, path, metadata)
        return path

    return save
