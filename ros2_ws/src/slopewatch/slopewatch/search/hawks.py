"""Harris hawks optimisation (Heidari et al. 2019): exploration, four besiege modes, Levy dives.

The published moves multiply positions by random factors, which pulls hawks towards the origin and
flatters the method on test functions centred there. Here each move is made in axes that start at
the prey and point in random directions, so no place in the search space is special.
"""

import math

import numpy as np

from slopewatch.arrays import Floats
from slopewatch.search.driver import Proposals

_BETA = 1.5
_LEVY_SIGMA = (
    math.gamma(1 + _BETA)
    * math.sin(math.pi * _BETA / 2)
    / (math.gamma((1 + _BETA) / 2) * _BETA * 2 ** ((_BETA - 1) / 2))
) ** (1 / _BETA)


def harris_hawks(
    dimensions: int, budget: int, rng: np.random.Generator, start: Floats | None = None
) -> Proposals:
    """`start` is a point known to be good: one hawk begins there."""
    count = min(max(budget // 25, 5), 30)
    hawks = rng.random((count, dimensions))
    if start is not None:
        hawks[0] = start
    costs = yield hawks.copy()
    spent = count
    prey, prey_cost = hawks[costs.argmin()].copy(), costs.min()
    while True:
        energies = 2 * rng.uniform(-1, 1, count) * (1 - spent / budget)
        dives = (np.abs(energies) < 1) & (rng.random(count) < 0.5)
        moves = np.array([_move(rng, hawks, prey, i, energies[i], dives[i]) for i in range(count)])
        moves = _within_bounds(moves)
        moved_costs = yield moves.copy()
        missed = dives & (moved_costs >= costs)
        if missed.any():
            leaps = _levy(rng, (int(missed.sum()), dimensions))
            moves[missed] = _within_bounds(moves[missed] + rng.random(leaps.shape) * leaps)
            moved_costs[missed] = yield moves[missed]
        spent += count + int(missed.sum())
        taken = ~dives | (moved_costs < costs)  # a dive is kept only if it gains
        hawks[taken], costs[taken] = moves[taken], moved_costs[taken]
        if costs.min() < prey_cost:
            prey, prey_cost = hawks[costs.argmin()].copy(), costs.min()


def _move(
    rng: np.random.Generator, hawks: Floats, prey: Floats, index: int, energy: float, dives: bool
) -> Floats:
    axes = rng.choice([-1.0, 1.0], len(prey))
    flock = (hawks - prey) * axes
    hawk, centre = flock[index], flock.mean(axis=0)
    if abs(energy) >= 1:
        r1, r2 = rng.random((2, len(prey)))
        if rng.random() < 0.5:  # perch by another hawk
            other = flock[rng.integers(len(flock))]
            move = other - r1 * np.abs(other - 2 * r2 * hawk)
        else:  # perch anywhere in the range
            move = -centre - r1 * (r2 - prey) * axes
    elif dives:  # soft besiege with dives aims from the hawk, hard from the flock's centre
        move = -energy * np.abs(hawk if abs(energy) >= 0.5 else centre)
    elif abs(energy) >= 0.5:  # soft besiege; the prey's jump strength scales the gap
        move = -hawk - energy * np.abs(2 * rng.random() * hawk)
    else:  # hard besiege
        move = -energy * np.abs(hawk)
    return np.asarray(prey + move * axes)


def _levy(rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
    return 0.01 * rng.normal(0, _LEVY_SIGMA, shape) / np.abs(rng.normal(size=shape)) ** (1 / _BETA)


def _within_bounds(points: Floats) -> Floats:
    """Reflected, not clipped, so that hawks do not pile up on the walls."""
    return np.asarray(1 - np.abs(points % 2 - 1))
