"""Scores alarms against events: caught, lead time, and false alarms."""

import bisect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from slopewatch.arrays import Floats
from slopewatch.site.quantities import DAY, YEAR

Span = tuple[float, float]

LONGEST_LEAD = 7 * DAY  # an alarm that starts earlier than this is a false one, however it ends


def merged(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        else:
            joined.append((start, end))
    return joined


@dataclass
class Score:
    seconds: float = 0.0
    events: int = 0
    leads: list[float] = field(default_factory=list)  # one per event caught
    false_alarms: int = 0
    seconds_warned: float = 0.0

    def __add__(self, other: "Score") -> "Score":
        return Score(*(getattr(self, n) + getattr(other, n) for n in self.__dataclass_fields__))

    def as_dict(self) -> dict[str, object]:
        return {
            "events": self.events,
            "caught": self.caught,
            "lead_seconds": self.leads,
            "false_alarms": self.false_alarms,
            "false_alarms_per_year": self.false_per_year,
            "share_of_time": self.share_warned,
        }

    @property
    def caught(self) -> int:
        return len(self.leads)

    @property
    def median_lead(self) -> float:
        return float(np.median(self.leads)) if self.leads else 0.0

    @property
    def false_per_year(self) -> float:
        return self.false_alarms * YEAR / max(self.seconds, 1.0)

    @property
    def share_warned(self) -> float:
        return self.seconds_warned / max(self.seconds, 1.0)


def score(alarms: Sequence[Span], events: Sequence[Span], watched: Span) -> Score:
    """Both lists are in order and without overlaps. A standing alarm ends at infinity.

    An event is caught if an alarm is on at any time during it.
    """
    leads = []
    for begins, ends in events:
        first = bisect.bisect(alarms, begins, key=lambda alarm: alarm[1])
        if first < len(alarms) and alarms[first][0] <= ends:
            leads.append(min(max(begins - alarms[first][0], 0.0), LONGEST_LEAD))
    false_alarms = 0
    for start, end in alarms:
        first = bisect.bisect_left(events, start, key=lambda event: event[1])
        false_alarms += first == len(events) or events[first][0] >= min(end, start + LONGEST_LEAD)
    warned = sum(max(min(end, watched[1]) - start, 0.0) for start, end in alarms)
    return Score(watched[1] - watched[0], len(events), leads, false_alarms, warned)


def labels_for(times: Floats, events: Sequence[Span], horizon: float) -> Floats:
    """One where an event is under way or starts within the horizon."""
    starts, ends = np.array([*events, (np.inf, np.inf)]).T
    coming = np.searchsorted(ends, times, side="right")
    begins, is_instant = starts[coming], (starts == ends)[coming]
    return np.asarray(
        np.where(is_instant, begins <= times + horizon, begins < times + horizon), np.float64
    )
