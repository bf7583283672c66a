"""Scores for probabilities."""

from dataclasses import dataclass

import numpy as np

from slopewatch.arrays import Floats

BINS = 10


def log_loss(forecasts: Floats, labels: Floats, weights: Floats | None = None) -> float:
    of_outcome = np.where(labels > 0, forecasts, 1 - forecasts)
    return float(np.average(-np.log(np.maximum(of_outcome, 1e-12)), weights=weights))


def average_precision(scores: Floats, labels: Floats, weights: Floats | None = None) -> float:
    """The mean precision at each positive, with tied scores taken together."""
    order = np.argsort(-scores, kind="stable")
    weights = np.ones(len(scores)) if weights is None else weights[order]
    last_of_tie = np.append(np.diff(scores[order]) != 0, True)
    found, taken = np.cumsum(labels[order] * weights)[last_of_tie], np.cumsum(weights)[last_of_tie]
    return float((np.diff(found, prepend=0) * found / taken).sum() / max(found[-1], 1e-12))


@dataclass
class Reliability:
    """Per bin of the forecast: its weight, and the weighted sums of forecasts and outcomes."""

    weight: Floats
    forecast: Floats
    outcome: Floats

    @staticmethod
    def of(forecasts: Floats, labels: Floats, weight: float = 1.0) -> "Reliability":
        known = ~np.isnan(forecasts)
        forecasts, labels = forecasts[known], labels[known]
        bins = np.minimum((forecasts * BINS).astype(np.int64), BINS - 1)
        sums = (
            np.bincount(bins, values, BINS) for values in (np.ones(len(bins)), forecasts, labels)
        )
        return Reliability(*(np.asarray(total * weight, np.float64) for total in sums))

    def __add__(self, other: "Reliability") -> "Reliability":
        return Reliability(
            self.weight + other.weight, self.forecast + other.forecast, self.outcome + other.outcome
        )

    def error(self, first_bin: int = 0) -> float:
        """The expected calibration error, over the bins from `first_bin` on."""
        gaps = np.abs(self.forecast - self.outcome)[first_bin:]
        return float(gaps.sum() / max(self.weight[first_bin:].sum(), 1e-12))
