"""An expensive calculation's stand-in, and a cheap model of it. This file is sent to the nodes by itself."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

LOW, HIGH = np.array([-1.2, 0.0]), np.array([1.0, 1.8])
# The Mueller-Brown surface is a sum of four Gaussians: a row is a height, three widths and a centre.
WELLS = np.array(
    [
        [-200, -1, 0, -10, 1, 0],
        [-100, -1, 0, -10, 0, 0.5],
        [-170, -6.5, 11, -6.5, -0.5, 1.5],
        [15, 0.7, 0.6, 0.7, -1, 1],
    ]
)


def energy(point: Array) -> float:
    height, xx, xy, yy, x0, y0 = WELLS.T
    x, y = point[0] - x0, point[1] - y0
    return float(height @ np.exp(xx * x * x + xy * x * y + yy * y * y))


def likeness(some: Array, others: Array) -> Array:
    return np.exp(-8 * ((some[:, None] - others[None]) ** 2).sum(axis=-1))


class Model:
    """A Gaussian process."""

    def __init__(self, points: Array, energies: Array) -> None:
        self.points = points
        self.inverse = np.linalg.inv(likeness(points, points) + 1e-6 * np.eye(len(points)))
        # High walls would swamp the wells.
        self.weights = self.inverse @ np.minimum(energies, 50)


def propose(model: Model, seed: int) -> Array:
    """Of some random points, the one that may be lowest, given the model's doubt."""
    points = np.random.default_rng(seed).uniform(LOW, HIGH, (400, 2))
    near = likeness(points, model.points)
    doubt = np.sqrt(np.maximum(0, 1 - ((near @ model.inverse) * near).sum(axis=1)))
    return points[np.argmin(near @ model.weights - 150 * doubt)]
