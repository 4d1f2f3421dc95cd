"""A PyTorch model against its ONNX export, as onnxruntime quantizes it."""

import numpy as np
import pytest

import tensorwright as tw


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("how", ["plain", "dynamic", "QDQ", "QOperator"])
def test_quantized_layers_and_a_group_norm(tmp_path, how):
    import torch
    from onnxruntime import quantization
    from torch import nn

    model = nn.Sequential(nn.Linear(32, 32, bias=False), nn.GroupNorm(2, 4), nn.Linear(32, 16, bias=False)).eval()
    for weight in model[1].parameters():
        nn.init.normal_(weight)
    x, plain, target = torch.randn(1, 4, 32), tmp_path / "plain.onnx", tmp_path / f"{how}.onnx"
    torch.save(model.state_dict(), tmp_path / "model.pt")
    torch.onnx.export(model, (x,), plain, input_names=["x"], dynamo=False)

    class Samples(list):
        def get_next(self):
            return self.pop() if self else None

    if how == "dynamic":
        quantization.quantize_dynamic(plain, target)
    elif how != "plain":
        samples, form = Samples([{"x": np.asarray(x)}]), quantization.QuantFormat[how]
        quantization.quantize_static(plain, target, samples, form, op_types_to_quantize=["MatMul"])
    result = tw.diff(tmp_path / "model.pt", target)
    assert str(result).startswith("The models are equivalent" if how == "plain" else "A faithful quantization")
