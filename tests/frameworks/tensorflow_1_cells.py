"""Run by TensorFlow 1.15: saves recurrent networks, each with an input and its output, in the current folder."""

import os

import numpy as np
import tensorflow as tf

cells, contrib = tf.nn.rnn_cell, tf.contrib.rnn
LSTM = cells.LSTMCell
RUNNING = {"dtype": tf.float32, "time_major": True}


def save(folder, build, **options):
    os.makedirs(folder)
    rng = np.random.RandomState(0)
    with tf.Graph().as_default(), tf.Session() as session:
        x, given = tf.placeholder(tf.float32, (4, 2, 5)), rng.randn(4, 2, 5)
        y = build(x)
        session.run(tf.global_variables_initializer())
        for variable in tf.trainable_variables():
            variable.load(rng.randn(*variable.shape) / 2, session)
        tf.train.Saver(**options).save(session, f"{folder}/model")
        np.savez(f"{folder}/io.npz", x=given, y=session.run(y, {x: given}))


def dynamic(x, *stack):
    return tf.nn.dynamic_rnn(cells.MultiRNNCell(stack) if stack[1:] else stack[0], x, **RUNNING)[0]


def trained(x):
    with tf.variable_scope("net", use_resource=True):
        y = dynamic(x, LSTM(3, forget_bias=0.5))
    tf.train.AdamOptimizer(name="solver").minimize(tf.reduce_sum(y))
    tf.train.ExponentialMovingAverage(0.9).apply()
    return y


def partitioned(x):
    with tf.variable_scope("net", partitioner=tf.fixed_size_partitioner(2)):
        return dynamic(x, LSTM(3, forget_bias=0.5))


def dropping(cell):
    return cells.DropoutWrapper(cell, output_keep_prob=tf.placeholder_with_default(1.0, ()))


def stacked(x):
    return contrib.stack_bidirectional_dynamic_rnn([LSTM(3), LSTM(3)], [LSTM(3), LSTM(3)], x, **RUNNING)[0]


save("exact/unrolled", lambda x: tf.nn.static_rnn(LSTM(3, forget_bias=2.0), tf.unstack(x), dtype=tf.float32)[0])
save("exact/no_forget_bias", lambda x: dynamic(x, cells.BasicLSTMCell(3, forget_bias=0.0)))
save("exact/two_forget_biases", lambda x: dynamic(x, LSTM(3, forget_bias=2.0), LSTM(3)))
save("exact/projected", lambda x: dynamic(x, LSTM(4, num_proj=3), LSTM(4, num_proj=3)))
save("exact/dropout", lambda x: dynamic(x, dropping(cells.GRUCell(3)), dropping(cells.GRUCell(3))))
save("exact/block", lambda x: dynamic(x, contrib.LSTMBlockCell(3, forget_bias=0.25)))
save("exact/fused", lambda x: contrib.LSTMBlockFusedCell(3, forget_bias=0.75)(x, dtype=tf.float32)[0])
save("exact/tanh", lambda x: dynamic(x, cells.BasicRNNCell(3), cells.BasicRNNCell(3)))
save("exact/relu", lambda x: dynamic(x, cells.BasicRNNCell(3, activation=tf.nn.relu)))
save("exact/both_ways", lambda x: tf.concat(tf.nn.bidirectional_dynamic_rnn(LSTM(3), LSTM(3), x, **RUNNING)[0], 2))
save("exact/stacked_both_ways", stacked)
save("exact/trained", trained)
save("exact/partitioned", partitioned)
save("exact/sharded_v1", partitioned, write_version=1, sharded=True)
save("clipped", lambda x: dynamic(x, LSTM(3, cell_clip=0.1)))
save("residual", lambda x: dynamic(x, LSTM(3), cells.ResidualWrapper(LSTM(3))))
