"""Writes the files in variants/, with TensorFlow 2.22 and tf-keras. The tests work out their values again."""

from pathlib import Path

import numpy as np
import tensorflow as tf
import tf_keras as keras
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils

Optimize = tf.lite.Optimize
FOLDER = Path(__file__).parent / "variants"


def save(name, converter, **options):
    for option, value in options.items():
        setattr(converter, option, value)
    (FOLDER / f"{name}.tflite").write_bytes(converter.convert())


def layer(only, shape, weights=None):
    keras.backend.clear_session()
    model = keras.Sequential([keras.Input(shape, batch_size=1), only])
    model.set_weights(weights or model.get_weights())
    return tf.lite.TFLiteConverter.from_keras_model(model)


def dense(weight):
    return layer(keras.layers.Dense(len(weight), use_bias=False), weight.shape[1:], [weight.T])


def function(body, spec):
    traced = tf.function(body, input_signature=[spec])
    return tf.lite.TFLiteConverter.from_concrete_functions([traced.get_concrete_function()], traced)


def four_bits(x):
    fake = tf.quantization.fake_quant_with_min_max_vars
    weight = fake(np.arange(-7, 8, dtype="float32").reshape(5, 3) / 7, -1.0, 1.0, num_bits=4, narrow_range=True)
    return fake(fake(x, -1.0, 1.0) @ weight, -4.0, 4.0)


def blockwise():
    """TensorFlow's converter does not write these, so one is put together and TFLite's interpreter judges it."""
    codes, scales = (np.arange(128) * 7 % 15 - 7).reshape(2, 64), np.array([[1, 2], [3, 4]], "float16")
    model = flatbuffer_utils.read_model_from_bytearray(dense(codes.astype("float32")).convert())
    [graph], nibbles = model.subgraphs, codes.ravel().astype("uint8") & 15
    weight = graph.tensors[graph.operators[0].inputs[1]]
    weight.type, model.buffers[weight.buffer].data = schema.TensorType.INT4, nibbles[::2] | nibbles[1::2] << 4
    details = schema.BlockwiseQuantizationT(scales=len(graph.tensors), zeroPoints=-1, blockSize=32)
    weight.quantization = schema.QuantizationParametersT(detailsType=2, details=details)
    graph.tensors.append(schema.TensorT([2, 2], schema.TensorType.FLOAT16, len(model.buffers), "scales"))
    model.buffers.append(schema.BufferT(scales.ravel().view("uint8")))
    flatbuffer_utils.write_model(model, str(FOLDER / "blockwise.tflite"))
    run = tf.lite.Interpreter(str(FOLDER / "blockwise.tflite")).get_signature_runner()
    [y] = run(input_1=np.ones((1, 64), "float32")).values()
    np.testing.assert_allclose(y[0], (codes * scales.repeat(32, 1)).sum(1), atol=1e-3)


blockwise()
ramp = np.arange(1, 193, dtype="float32").reshape(6, 32)
save("outside", dense(ramp), _experimental_use_buffer_offset=True)
save("sparse", dense(ramp * (ramp % 11 == 0)), optimizations=[Optimize.EXPERIMENTAL_SPARSITY])
save("blocks", dense(ramp * ((ramp - 1) // 4 % 7 == 0)), optimizations=[Optimize.EXPERIMENTAL_SPARSITY])
save("loop", layer(keras.layers.GRU(3), (5, 4)))
save("strings", function(lambda k: tf.gather(tf.constant(["a", "bc", ""]), k), tf.TensorSpec([2], tf.int32)))
save(
    "int4", function(four_bits, tf.TensorSpec([1, 5])), optimizations=[Optimize.DEFAULT], _experimental_low_bit_qat=True
)
