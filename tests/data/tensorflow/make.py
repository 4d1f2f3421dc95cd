"""Writes the files in variants/, with TensorFlow 2.22 and Keras 3. The tests work out their values again."""

import os
from pathlib import Path

import numpy as np
import tensorflow as tf

os.environ["KERAS_BACKEND"] = "tensorflow"
os.chdir(Path(__file__).parent / "variants")

TYPES = ["bool", "int8", "uint16", "int64", "uint64", "float16", "bfloat16", "float64", "complex64", "complex128"]


def constants():
    """Each type whole, which is raw bytes for some types and a list for others, and as one value that repeats."""
    with tf.Graph().as_default() as graph:
        for dtype in map(tf.as_dtype, TYPES):
            values = np.array([[1, -300, 0], [3, 100, -1]]).astype(dtype.as_numpy_dtype)
            tf.constant(values, name=f"{dtype.name}/whole")
            tf.constant(values[0, 1], dtype, (2, 3), name=f"{dtype.name}/filled")
        tf.compat.v1.constant([1.0, 2.0], shape=[5], name="short")
        tf.constant([b"a\xff", b"", b"c"], name="strings")
    tf.io.write_graph(graph, ".", "constants.pb", as_text=False)
    tf.io.write_graph(graph, ".", "constants.pbtxt")


def two_models():
    """Both have a layer called `dense`, and the optimizer refers to the weights that it trains."""
    import keras

    critic, generator = (
        keras.Sequential([keras.Input((4,)), keras.layers.Dense(n, name="dense")], name="net") for n in (1, 3)
    )
    solver = keras.optimizers.SGD(momentum=0.9)
    solver.build(generator.weights)
    pipeline = iter(tf.data.Dataset.range(5))
    tf.train.Checkpoint(critic=critic, generator=generator, solver=solver, pipeline=pipeline).write("two_models")


def captured():
    """A SavedModel that keeps one weight in a variable, one in the graph and one inside a branch."""
    module, matrix = tf.Module(), tf.constant(np.arange(12, dtype="float32").reshape(4, 3))
    module.gain = tf.Variable(2.0, name="gain")
    module.run = tf.function(
        lambda x: tf.cond(x[0, 0] > 0, lambda: x @ matrix + [5.0, 6.0, 7.0], lambda: x @ matrix * module.gain),
        input_signature=[tf.TensorSpec([None, 4], name="x")],
    )
    tf.saved_model.save(module, "captured", signatures=module.run)


constants()
two_models()
captured()
