"""Finds a surface's lowest point by active learning: `python learn.py [EXECUTORS]`, with NumPy installed.

EXECUTORS is a YAML file or a saved name, and by default this machine. Run it again, and no energy is computed twice.
"""

import sys

import numpy as np
from surface import HIGH, LOW, Model, energy, propose

from blockyard import Executor

with Executor(sys.argv[1] if len(sys.argv) > 1 else None, run_dir=".blockyard/learn") as pool:
    labeller = pool.options(key=lambda point: f"energy at {point[0]:.9f} {point[1]:.9f}")
    points = np.random.default_rng(0).uniform(LOW, HIGH, (16, 2))
    energies = np.array(list(labeller.map(energy, points)))

    for turn in range(1, 11):
        model = pool.share(Model(points, energies))
        proposals = [pool.submit(propose, model, seed=100 * turn + n) for n in range(6)]
        # Each energy starts as soon as its own point has been proposed.
        labels = [pool.options(key=f"turn {turn}.{n}").submit(energy, point) for n, point in enumerate(proposals)]
        points = np.vstack([points, *(proposal.result() for proposal in proposals)])
        energies = np.append(energies, [label.result() for label in labels])
        print(f"turn {turn}: {len(points)} points, the lowest at {energies.min():.1f}")

    print(f"lowest energy: {energies.min():.1f}, at {points[energies.argmin()].round(2)}")
    print(f"{pool.status()['tasks']['reused']} energies were known from earlier runs")
