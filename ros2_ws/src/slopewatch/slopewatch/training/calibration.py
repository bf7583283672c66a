"""Bends a model's log-odds until its probabilities come true as often as they say."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from slopewatch.arrays import Floats

_KNOTS = (-5.0, -2.0, 0.0, 2.0)
_UNIT_SLOPE = 0.5413  # its softplus is one


class Calibration(nn.Module):
    """A rising, piecewise linear map of log-odds. It starts as the identity.

    Moving ground gets a correction of its own. It is so rare that one map would fit the still days
    and understate the risk just when the siren depends on it.
    """

    edges: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("edges", torch.tensor([-100.0, *_KNOTS, 100.0]))
        self.slopes = nn.Parameter(torch.full((len(_KNOTS) + 1,), _UNIT_SLOPE))
        self.shift = nn.Parameter(torch.zeros(1))
        self.when_moving = nn.Parameter(torch.zeros(len(_KNOTS) + 2))

    def forward(self, odds: Tensor, moving: Tensor) -> Tensor:
        """`moving` runs from 0 to 1."""
        lower, upper = self.edges[:-1], self.edges[1:]
        at_zero = torch.minimum(torch.maximum(torch.zeros(1), lower), upper)
        pieces = torch.minimum(torch.maximum(odds[:, None], lower), upper) - at_zero
        slopes = torch.stack([self.slopes, self.slopes + self.when_moving[1:]], dim=1)
        still, moved = (pieces @ nn.functional.softplus(slopes)).unbind(dim=1)
        return self.shift + still + moving * (moved + self.when_moving[0] - still)

    def probabilities(self, odds: Floats, moving: Floats) -> Floats:
        with torch.no_grad():
            calibrated = self(torch.tensor(odds).float(), torch.tensor(moving).float())
        return torch.sigmoid(calibrated.double()).numpy()

    def fit(
        self, odds: Floats, moving: Floats, labels: Floats, weights: Floats, events: int
    ) -> None:
        """The fewer the events, the more it stays as it was; only the shift is nearly free."""
        # Scaled so that the positive samples weigh one for each event.
        weights = weights * max(events, 1) / max((weights * labels).sum(), weights.mean())
        given, regime, wanted, mass = (
            torch.tensor(a).float() for a in (odds, moving, labels, weights)
        )
        before = [parameter.detach().clone() for parameter in self.parameters()]

        def loss() -> Tensor:
            misfit = nn.functional.binary_cross_entropy_with_logits(
                self(given, regime), wanted, mass, reduction="sum"
            )
            pulls = zip((1.0, 0.05, 0.5), self.parameters(), before, strict=True)
            return misfit + sum(pull * ((now - was) ** 2).sum() for pull, now, was in pulls)

        descend(list(self.parameters()), loss)


def descend(parameters: Sequence[Tensor], loss: Callable[[], Tensor]) -> None:
    """Minimises a small, smooth loss."""
    optimiser = torch.optim.LBFGS(parameters, max_iter=200, line_search_fn="strong_wolfe")

    def step() -> Tensor:
        optimiser.zero_grad()
        total = loss()
        total.backward()  # type: ignore[no-untyped-call]
        return total

    optimiser.step(step)  # type: ignore[no-untyped-call]
