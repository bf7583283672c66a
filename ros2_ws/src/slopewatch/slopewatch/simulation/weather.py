"""Rain and reservoir levels, on the simulator's fixed tick."""

from dataclasses import dataclass

import numpy as np

from slopewatch.arrays import Floats
from slopewatch.site.quantities import DAY, HOUR, YEAR

TICK = 600.0


@dataclass(frozen=True)
class Climate:
    storm_gap: float  # mean, in seconds
    storm_length: float  # median
    intensity: float  # median, in m/s
    seasonality: float  # 0: storms all year; 1: none at the height of the dry season


def storm(rng: np.random.Generator, length: float, intensity: float) -> Floats:
    """Metres of rain in each tick: a swell that comes and goes, broken into bursts."""
    ticks = max(round(length / TICK), 1)
    knots = rng.normal(0, 0.8, ticks // 4 + 2)
    bursts = np.exp(np.interp(np.arange(ticks) / 4, np.arange(len(knots)), knots))
    shape = bursts * np.sin(np.pi * (np.arange(ticks) + 0.5) / ticks) ** 0.7
    rain: Floats = shape / shape.mean() * intensity * TICK
    return rain


def rainfall(rng: np.random.Generator, climate: Climate, duration: float) -> Floats:
    rain = np.zeros(round(duration / TICK))
    wettest = rng.uniform(0, YEAR)
    for start in rng.uniform(0, duration, rng.poisson(duration / climate.storm_gap)):
        dryness = climate.seasonality * (1 - np.cos(2 * np.pi * (start - wettest) / YEAR)) / 2
        if rng.random() < dryness:
            continue
        length = min(climate.storm_length * rng.lognormal(0, 0.9), 5 * DAY)
        # Long storms are gentler.
        intensity = climate.intensity * rng.lognormal(0, 0.7) * (length / (6 * HOUR)) ** -0.35
        amounts = storm(rng, length, min(intensity, 0.08 / HOUR))
        during = rain[int(start / TICK) :][: len(amounts)]
        during += amounts[: len(during)]
    return rain


def reservoir(rng: np.random.Generator, swing: float, duration: float) -> Floats:
    """A level that is filled, held and drawn down, in metres above its lowest."""
    times = np.cumsum(rng.uniform(8 * DAY, 70 * DAY, int(duration / (8 * DAY)) + 2)) - 70 * DAY
    levels = swing * rng.beta(0.6, 0.6, len(times))
    return np.asarray(np.interp(np.arange(round(duration / TICK)) * TICK, times, levels))
