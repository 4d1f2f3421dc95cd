"""Run by TensorFlow's own interpreter: write the arrays of an .npz as a checkpoint, a frozen graph or a TFLite file."""

import sys
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

tensors, path = dict(np.load(sys.argv[1])), Path(sys.argv[2])
if path.suffix == ".index":
    names = list(tensors)
    tf.raw_ops.SaveV2(
        prefix=str(path.with_suffix("")),
        tensor_names=names,
        shape_and_slices=[""] * len(names),
        tensors=list(tensors.values()),
    )
else:
    with tf.Graph().as_default() as graph, tf.Session() as session:
        x = tf.placeholder(tf.float32, (1,))
        outputs = [x * tf.constant(values, name=name) for name, values in tensors.items()]
        if path.suffix == ".pb":
            path.write_bytes(graph.as_graph_def().SerializeToString())
        else:
            path.write_bytes(tf.lite.TFLiteConverter.from_session(session, [x], outputs).convert())
