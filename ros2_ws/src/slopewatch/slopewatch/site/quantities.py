"""Durations and rates as people write them, converted to SI and back."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from slopewatch.errors import SlopewatchError

MINUTE = 60.0
HOUR = 3600.0
DAY = 86400.0
YEAR = 365.25 * DAY

LENGTHS = {"mm": 1e-3, "cm": 1e-2, "m": 1.0, "in": 0.0254, "ft": 0.3048, "um": 1e-6}
ANGLES = {"deg": math.pi / 180, "rad": 1.0, "mrad": 1e-3, "mm/m": 1e-3, "arcsec": math.pi / 648000}
SECONDS = {
    **dict.fromkeys(("ms", "millis", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), MINUTE),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), HOUR),
    **dict.fromkeys(("d", "day", "days"), DAY),
    **dict.fromkeys(("week", "weeks"), 7 * DAY),
    **dict.fromkeys(("year", "years"), YEAR),
}

_QUANTITY = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?)\s*(\S.*?)\s*")


def split_quantity(text: object, example: str) -> tuple[float, str]:
    match = _QUANTITY.fullmatch(text) if isinstance(text, str) and len(text) < 64 else None
    if match is None:
        raise ValueError(f"expected a number with a unit, such as {example}")
    return float(match[1]), match[2].lower().replace(" ", "")


def parse_quantity(text: object, units: Mapping[str, float], example: str) -> float:
    number, unit = split_quantity(text, example)
    if unit not in units:
        raise ValueError(f"expected a number with a unit, such as {example}")
    return number * units[unit]


def parse_duration(text: object) -> float:
    return 0.0 if text in (0, "0") else parse_quantity(text, SECONDS, "30s, 10min, 6h or 1d")


def per_time(units: Mapping[str, float]) -> dict[str, float]:
    return {
        f"{unit}/{period}": factor / seconds
        for unit, factor in units.items()
        for period, seconds in SECONDS.items()
    }


def format_duration(seconds: float) -> str:
    for unit, size in (("d", DAY), ("h", HOUR), ("min", MINUTE)):
        if abs(seconds) >= 2 * size or abs(seconds) == size:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{seconds:.3g} s"


def format_time(seconds: float) -> str:
    return f"{datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%SZ}"


def parse_speed(text: str) -> float | None:
    """A replay's speed; None for as fast as it goes."""
    if text == "max":
        return None
    if not re.fullmatch(r"\d{0,9}\.?\d{1,9}", text) or float(text) == 0:
        raise SlopewatchError(f"the speed must be a positive number or 'max', not '{text}'")
    return float(text)
