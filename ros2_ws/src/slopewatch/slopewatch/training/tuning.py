"""Harris hawks at work: first on the network's shape and learning rate, then on its LSTM."""

import copy
import functools
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch

from slopewatch.arrays import Floats
from slopewatch.search.driver import Found, Optimiser, minimise
from slopewatch.search.hawks import harris_hawks
from slopewatch.training.fitting import fit, predict_odds, set_bounds, start_torch, training_loss
from slopewatch.training.network import DlriNetwork, Shape
from slopewatch.training.samples import Samples

SIZE_PENALTY = 0.01  # on the logarithm of the loss, per 10,000 weights
# Kernels of 7, 5 and 3, 32 hidden units and a learning rate of 0.001, as the method was published.
PUBLISHED = np.array([0.15, 0.65, 0.9, 0.5, 0.3])
HAWKS = functools.partial(harris_hawks, start=PUBLISHED)
_MOST_REFINING_SAMPLES = 20_000


def decode(point: Floats) -> tuple[Shape, float]:
    """A point of the unit cube as a shape and a learning rate."""
    slow, medium, fast = (2 + min(int(share * 6), 5) for share in point[2:])
    shape = Shape(kernels=(slow, medium, fast), hidden=12 + 4 * min(int(point[1] * 8), 7))
    return shape, float(5e-4 * 100 ** point[0])


def _cost_of(training: Path, validation: Path, updates: int, seed: int, point: Floats) -> float:
    start_torch(seed)
    shape, learning_rate = decode(point)
    network, samples = DlriNetwork(shape), Samples.load(training)
    set_bounds(network, samples)
    fit(network, samples, updates, learning_rate, seed)
    held_out = Samples.load(validation)
    loss = training_loss(predict_odds(network, held_out), held_out)
    return float(np.log(loss)) + SIZE_PENALTY * network.size / 10_000


def search_shape(
    training: Path,
    validation: Path,
    budget: int,
    updates: int,
    seed: int,
    journal: Path | None,
    on_evaluation: Callable[[], None],
    optimiser: Optimiser,
) -> Found:
    """Each evaluation is a short training run, on the saved samples."""
    cost = functools.partial(_cost_of, training, validation, updates, seed)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        return minimise(
            cost, optimiser, len(PUBLISHED), budget, seed, pool.map, journal, on_evaluation
        )


def refine_lstm(
    network: DlriNetwork,
    validation: Samples,
    budget: int,
    seed: int,
    on_evaluation: Callable[[], None],
) -> bool:
    """Rescales the weights and shifts the bias of each of the LSTM's four gates.

    The hawks see half of the validation groups. Their result is kept, and True returned, only if
    it also lowers the loss on the other half.
    """
    halves = [validation.subset(validation.groups % 2 == parity) for parity in (0, 1)]
    if not all(half.labels.any() for half in halves):
        return False
    seen = halves[0].subset(np.arange(len(halves[0])) < _MOST_REFINING_SAMPLES)
    fused: list[torch.Tensor] = []
    with network.lstm.register_forward_pre_hook(lambda _, given: fused.append(given[0])):
        predict_odds(network, seen)
    sequences, trained = torch.cat(fused), copy.deepcopy(network.lstm.state_dict())

    def apply(point: Floats) -> None:
        gates = (
            torch.tensor(point - 0.5)
            .float()
            .reshape(3, 4)
            .repeat_interleave(network.shape.hidden, dim=1)
        )
        changed = {
            "weight_ih_l0": trained["weight_ih_l0"] * (1 + 0.4 * gates[0, :, None]),
            "weight_hh_l0": trained["weight_hh_l0"] * (1 + 0.4 * gates[1, :, None]),
            "bias_ih_l0": trained["bias_ih_l0"] + gates[2],
        }
        network.lstm.load_state_dict(trained | changed)

    def cost(point: Floats) -> float:
        apply(point)
        with torch.no_grad():
            return training_loss(network.read(sequences).double().numpy(), seen)

    unchanged = np.full(12, 0.5)
    hawks = functools.partial(harris_hawks, start=unchanged)
    before = training_loss(predict_odds(network, halves[1]), halves[1])
    apply(minimise(cost, hawks, len(unchanged), budget, seed, on_evaluation=on_evaluation).point)
    if training_loss(predict_odds(network, halves[1]), halves[1]) < before:
        return True
    apply(unchanged)
    return False
