"""Small Keras and torch networks, fitted to a table of numbers as their owners would fit them."""

import numpy as np
import torch
from torch import nn

from shadowgraph.models.keras_networks.design import keras_library

keras = keras_library()


def network(ending, loss, width=8, shape=(2,), first=(), rate=0.02):
    units, activation = ending
    layers = [keras.Input(shape), *first, keras.layers.Dense(width, "relu"), keras.layers.Dense(units, activation)]
    model = keras.Sequential(layers)
    model.compile(keras.optimizers.Adam(rate), loss)
    return model


def fitted(model, inputs, labels, epochs=2, batch_size=100, **how):
    model.fit(np.asarray(inputs), np.asarray(labels), epochs=epochs, batch_size=batch_size, verbose=0, **how)
    return model


def train(model, inputs, labels, epochs=30):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
    for _ in range(epochs):
        optimizer.zero_grad()
        outputs = model(inputs)
        if isinstance(model[-1], nn.Sigmoid):
            nn.functional.binary_cross_entropy(outputs[:, 0], labels.float()).backward()
        else:
            nn.functional.cross_entropy(
                outputs.log() if isinstance(model[-1], nn.Softmax) else outputs, labels
            ).backward()
        optimizer.step()
