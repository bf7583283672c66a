"""Harris hawks against random search, on test functions whose minimum is moved off centre."""

import numpy as np

from slopewatch.search.driver import minimise, random_search
from slopewatch.search.hawks import harris_hawks

FUNCTIONS = {
    "sphere": lambda x: (x**2).sum(),
    "Rosenbrock": lambda x: (100 * (x[1:] + 1 - (x[:-1] + 1) ** 2) ** 2 + x[:-1] ** 2).sum(),
    "Rastrigin": lambda x: (x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum(),
    "Ackley": lambda x: (
        20
        + np.e
        - 20 * np.exp(-0.2 * np.sqrt((x**2).mean()))
        - np.exp(np.cos(2 * np.pi * x).mean())
    ),
}


def best(function, optimiser, dimensions, budget, seed):
    shift = np.random.default_rng((1, seed)).uniform(0.1, 0.9, dimensions)
    return minimise(lambda p: function(10 * (p - shift)), optimiser, dimensions, budget, seed).cost


def main():
    print("median of the best cost over 20 seeds: hawks, random search, and the hawks' wins")
    for dimensions, budget in ((5, 40), (10, 3000)):
        for name, function in FUNCTIONS.items():
            hawks, chance = (
                np.array([best(function, optimiser, dimensions, budget, s) for s in range(20)])
                for optimiser in (harris_hawks, random_search)
            )
            print(
                f"{name:10} {dimensions:2} dimensions, {budget:4} evaluations:"
                f" {np.median(hawks):9.3g} {np.median(chance):9.3g} {(hawks < chance).sum():3}"
            )


if __name__ == "__main__":
    main()
