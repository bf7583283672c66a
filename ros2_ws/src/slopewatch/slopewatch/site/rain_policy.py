"""The site file's rain rules. The defaults were published for Seattle and Sitka."""

from typing import Annotated

from pydantic import Field

from slopewatch.site.fields import Length, RaisedLevel, Section, Velocity, lasting
from slopewatch.site.quantities import DAY, HOUR, MINUTE

Stretch = Annotated[float, lasting(MINUTE, 366 * DAY)]


class RainRule(Section):
    enabled: bool = Field(True, description="Whether it runs.")
    level: RaisedLevel = Field("MODERATE", description="The level that it raises.")
    siren: bool = Field(False, description="Whether it sounds the alarm, at HIGH.")
    hold: Annotated[float, lasting(0, 366 * DAY)] = Field(
        6 * HOUR, description="Calm that ends it."
    )


class IntensityDuration(RainRule):
    intensity: Velocity = Field(0.08273 / HOUR, description="The limit for a storm of one hour.")
    exponent: float = Field(
        -1.13, ge=-3, le=0, description="The limit goes with this power of its hours."
    )
    dry: Stretch = Field(3 * HOUR, description="This long without rain ends a storm.")


class Burst(RainRule):
    limit: Length = Field(0.0341, description="This much rain,")
    over: Stretch = Field(3 * HOUR, description="within this long.")


class Cumulative(RainRule):
    limit: Length = Field(0.0889, description="This much rain,")
    over: Stretch = Field(3 * DAY, description="within this long,")
    before: Stretch = Field(15 * DAY, description="counting the rain of this long before it")
    weight: float = Field(0.67, ge=0, le=1, description="at this weight.")


class RainPolicy(Section):
    intensity_duration: IntensityDuration = Field(default_factory=IntensityDuration)
    burst: Burst = Field(default_factory=Burst)
    cumulative: Cumulative = Field(
        default_factory=lambda: Cumulative(enabled=False),
        description="Off unless given: in a wet climate, Seattle's limit is passed for months.",
    )
