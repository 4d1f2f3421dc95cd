import numpy as np
from samples import DATA, SAMPLES

import tensorwright as tw

TABLES = DATA / "torch7/cudnn_weights_biases/model.t7"


def test_a_weights_table_is_explained_entry_by_entry():
    text = str(tw.show(TABLES))
    rows = [" ".join(line.split()) for line in text.splitlines()]
    assert "3-layer bidirectional LSTM" in text
    assert "time-major" in text
    assert "0 backward weight_ih_l0_reverse (16, 10) (4, 10) weights.2.{1-4}" in rows
    assert "1 forward weight_ih_l1 (16, 8) (4, 8) weights.3.{1-4}" in rows
    assert "bias_hh_l2_reverse (16) (4) biases.6.{5-8}" in rows
    assert "weights.1.2 is f, weights.1.3 is g" in " ".join(rows)


def test_each_part_lies_where_it_is_said_to():
    kinds = set()
    for sample in SAMPLES:
        with tw.open(sample.path) as model:
            layers = [layer for layer in model.layers if layer.kind == "recurrent"]
            for layer, explained in zip(layers, tw.show(sample.path).recurrent, strict=True):
                for part in (part for part in explained.parts if part.tensors):
                    stored = np.concatenate([np.asarray(model[name]).ravel() for name in part.tensors])
                    weight = np.asarray(layer.weights[part.name])
                    assert stored[part.offset or 0 :][: weight.size].tobytes() == weight.tobytes(), (sample, part)
                    kinds.add("buffer" if part.offset else "gates" if len(part.tensors) > 1 else "whole")
    assert kinds == {"buffer", "gates", "whole"}


def test_what_the_file_does_not_settle_is_said():
    summary = tw.show(DATA / "tensorflow/tf1_lstm_peephole/model.ckpt")
    assert "peephole" in summary.recurrent[0].obstacle
    assert "\nUnsettled: " in str(summary)


def test_layers_that_are_alike_are_explained_once(saved):
    shapes = {"weight_ih_l0": (6, 3), "weight_hh_l0": (6, 2)}
    tensors = {f"gru{k}.{name}": np.ones(shape, "float32") for k in range(1, 6) for name, shape in shapes.items()}
    path = saved(tensors, {"format": "pt"})
    text = " ".join(str(tw.show(path)).split())
    assert text.count("reset (r), update (z), new (n)") == 1
    assert "and 2 more" in text
    assert [layer.name for layer in tw.show(path, "gru2").recurrent] == ["gru2"]
