"""A Flower client that knows nothing of Entente: six tanh layers in float64, so that it has more than ten arrays."""

import numpy as np
from flwr.client import NumPyClient

NAMES = [f"{layer}.{part}" for layer in "fedcba" for part in ("weight", "bias")]


class Client(NumPyClient):
    def __init__(self, rows):
        self.x = np.random.default_rng(rows).normal(size=(rows, 3))
        self.y = np.tanh(self.x[:, ::-1] + rows / 100)

    def get_parameters(self, config):
        random = np.random.default_rng(0)
        return [random.normal(0, 0.7, shape) for _ in range(6) for shape in [(3, 3), 3]]

    def _outputs(self, parameters):
        assert all(array.dtype == np.float64 for array in parameters)
        outputs = [self.x]
        for weight, bias in zip(parameters[::2], parameters[1::2]):
            outputs.append(np.tanh(outputs[-1] @ weight + bias))
        return outputs

    def fit(self, parameters, config):
        rate = config["lr"] / config["server_round"]
        for _ in range(config["steps"]):
            outputs = self._outputs(parameters)
            error = (outputs[-1] - self.y) / len(self.y)
            for layer in reversed(range(6)):
                inner = error * (1 - outputs[layer + 1] ** 2)
                error = inner @ parameters[2 * layer].T
                parameters[2 * layer] -= rate * outputs[layer].T @ inner
                parameters[2 * layer + 1] -= rate * inner.sum(0)
        return parameters, len(self.y), {}

    def evaluate(self, parameters, config):
        error = self._outputs(parameters)[-1] - self.y
        return float((error**2).mean()), len(self.y), {"mae": float(abs(error).mean()), "note": "not a number"}
