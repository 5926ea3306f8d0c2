"""A small fully connected network in numpy, and the optimiser that trains it."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Singles = NDArray[Any]  # float32, which numpy's stubs lose track of in arithmetic


@dataclass(eq=False)
class Network:
    """Rectified linear layers over standardised inputs. Inputs and outputs have one column per example."""

    centre: Singles
    spread: Singles
    layers: list[Singles]  # weights, with the bias as a last column

    @classmethod
    def untrained(cls, examples: Singles, widths: tuple[int, ...], rng: np.random.Generator) -> Self:
        """`widths` are those of the hidden layers and of the output."""
        layers = [
            (rng.normal(0, np.sqrt(2 / before), (after, before + 1)) * np.append(np.ones(before), 0))
            for before, after in pairwise((len(examples), *widths))
        ]
        layers[-1] *= 0.1
        return cls(examples.mean(axis=1), examples.std(axis=1) + 0.1, [w.astype(np.float32) for w in layers])

    def __call__(self, inputs: Singles) -> Singles:
        return self.activations(inputs)[-1]

    def activations(self, inputs: Singles) -> list[Singles]:
        values = [inputs]
        for depth, layer in enumerate(self.layers):
            weights, bias = layer[:, :-1], layer[:, -1]
            if depth == 0:  # standardising the weights is cheaper than standardising the inputs
                weights = weights / self.spread
                bias = bias - weights @ self.centre
            value = weights @ values[-1]
            value += bias[:, None]
            values.append(value if depth == len(self.layers) - 1 else np.maximum(value, 0, out=value))
        return values

    def gradients(self, activations: list[Singles], slope: Singles) -> list[Singles]:
        """Back-propagate `slope`, the loss's gradient at the outputs, to each layer."""
        result = []
        for depth in reversed(range(len(self.layers))):
            weights, bias = slope @ activations[depth].T, slope.sum(axis=1, keepdims=True)
            if depth:
                slope = self.layers[depth][:, :-1].T @ slope
                slope *= activations[depth] > 0
            else:
                weights = (weights - bias * self.centre) / self.spread
            result.append(np.hstack([weights, bias]))
        return result[::-1]

    def ignoring(self, count: int) -> Self:
        """The same function, of `count` more inputs that it gives no weight."""
        first = np.insert(self.layers[0], [-1] * count, 0, axis=1)
        centre, spread = np.pad(self.centre, (0, count)), np.pad(self.spread, (0, count), constant_values=1)
        return type(self)(centre, spread, [first, *self.layers[1:]])

    def arrays(self) -> list[Singles]:
        return [self.centre, self.spread, *self.layers]

    @classmethod
    def from_arrays(cls, arrays: list[np.ndarray]) -> Self:
        centre, spread, *layers = (np.array(array, np.float32) for array in arrays)
        return cls(centre, spread, layers)


class Adam:
    """Kingma and Ba's optimiser with decoupled weight decay. It changes the network in place."""

    def __init__(self, network: Network, decay: float = 0.0) -> None:
        self.layers, self.decay, self.steps = network.layers, decay, 0
        self.mean = [np.zeros_like(layer) for layer in self.layers]
        self.square = [np.zeros_like(layer) for layer in self.layers]

    def step(self, gradients: list[Singles], rate: float) -> None:
        self.steps += 1
        unbiased = (1 - 0.99**self.steps) ** 0.5 / (1 - 0.9**self.steps)
        for layer, gradient, mean, square in zip(self.layers, gradients, self.mean, self.square, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 + 1e-12 - square)
            layer -= rate * (unbiased * mean / np.sqrt(square) + self.decay * layer)
            layer[np.abs(layer) < 1e-12] = 0  # subnormal numbers are very slow
