"""Says which action a tube shows, and when it shows any, by ridge regression on its description.

Both are solved in closed form. What turns their scores into probabilities is fitted on scores that were held out:
on its own training tubes a ridge this wide is never wrong.

Shapes: R tubes, W the description's width, C classes, K moments spread over a window.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn import functional

MOMENTS = 8
_CLASS_RIDGE, _ACTING_RIDGE = 0.2, 1.0
_OFFSET = 3.0
"""Added to the kernel, this fits an intercept. Without one the other tubes' mean gives a held-out label away."""
_CUES = 10
_POOLED_SHARE = 0.3
_USUAL_SHARPNESS = 10.0


@dataclass(frozen=True)
class TrainingTubes:
    streams: Sequence[torch.Tensor]
    """Each [R, width]."""
    prominence: torch.Tensor
    """[R, 5]."""
    moments: torch.Tensor
    """[R, K, 3], what each moment shows by itself."""
    classes: torch.Tensor
    """int [R], -1 for a bystander."""
    acting: torch.Tensor
    """[R, K], 1 while the action lasts."""
    groups: torch.Tensor
    """int [R]. Tubes cut from the same footage are held out together."""


def _solved(
    kernel: torch.Tensor,
    targets: torch.Tensor,
    groups: torch.Tensor,
    ridge: float,
    others: torch.Tensor,
    other_groups: torch.Tensor,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The dual solution, and the scores of `others` [Q, R] (kernel rows) when each one's own group is left out."""
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel + ridge * torch.eye(len(kernel))))
    solution = inverse @ targets
    held_out = others @ solution
    for group in groups.unique():
        own, asked = groups == group, other_groups == group
        held_out[asked] -= others[asked] @ (inverse[:, own] @ torch.linalg.solve(inverse[own][:, own], solution[own]))
    return solution, held_out


def _minimised(start: torch.Tensor, loss_of: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
    values = start.clone().requires_grad_()
    optimiser = torch.optim.LBFGS([values], max_iter=100, line_search_fn="strong_wolfe")

    def closure() -> torch.Tensor:
        optimiser.zero_grad()
        loss = loss_of(values)
        loss.backward()
        return loss.detach()

    optimiser.step(closure)
    return values.detach()


class Classifier(nn.Module):
    weights: torch.Tensor
    biases: torch.Tensor
    sharpness: torch.Tensor
    cue_weights: torch.Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("weights", torch.zeros(width, classes + MOMENTS))
        self.register_buffer("biases", torch.zeros(classes + MOMENTS))
        self.register_buffer("sharpness", torch.ones(()))
        self.register_buffer("cue_weights", torch.zeros(_CUES + 1))

    def forward(
        self, streams: Sequence[torch.Tensor], prominence: torch.Tensor, moments: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The chance of each class if the tube shows one [R, C], and that it does at each moment [R, K]."""
        scores = torch.cat(list(streams), dim=1) @ self.weights + self.biases
        classes, acting = scores[:, :-MOMENTS], scores[:, -MOMENTS:]
        cues = _cues(classes, acting, prominence, moments)
        return (self.sharpness * classes).softmax(dim=1), (cues @ self.cue_weights).sigmoid()

    def learn(self, training: TrainingTubes, pooled: int = 0) -> None:
        """The last streams, so many as are `pooled`, are further encoders' vectors."""
        actors, groups, class_count = training.classes >= 0, training.groups, len(self.biases) - MOMENTS
        # Our own streams get the same variance. Learnt weights did no better on held-out videos.
        own = len(training.streams) - pooled
        shares = [1 / own] * own + [_POOLED_SHARE / max(1, pooled)] * pooled
        spreads = [
            (stream[actors].var(dim=0, correction=0).sum() / share).sqrt()
            for stream, share in zip(training.streams, shares, strict=True)
        ]
        gain = torch.cat(
            [(1 / s.clamp_min(0.05)).expand(x.shape[1]) for s, x in zip(spreads, training.streams, strict=True)]
        )
        rows = torch.cat(list(training.streams), dim=1)
        mean = rows[actors].mean(dim=0)
        rows = rows.sub_(mean).mul_(gain)
        kernel = (rows @ rows.T).add_(_OFFSET)

        members = functional.one_hot(training.classes[actors], class_count) - 1 / class_count
        duals = torch.zeros(len(rows), class_count + MOMENTS)
        to_actors = kernel[:, actors]
        duals[actors, :class_count], classes = _solved(
            to_actors[actors], members, groups[actors], _CLASS_RIDGE, to_actors, groups
        )
        duals[:, class_count:], acting = _solved(kernel, training.acting, groups, _ACTING_RIDGE, kernel, groups)
        self.weights = gain[:, None] * (rows.T @ duals)
        self.biases = _OFFSET * duals.sum(dim=0) - mean @ self.weights

        # Both priors matter only where there are a handful of tubes.
        usual = torch.tensor(_USUAL_SHARPNESS).log()
        self.sharpness = _minimised(
            usual,
            lambda log: (
                functional.cross_entropy(log.exp() * classes[actors], training.classes[actors], reduction="sum")
                + 8 * (log - usual) ** 2
            ),
        ).exp()
        cues, trust_ridge = _cues(classes, acting, training.prominence, training.moments), torch.zeros(_CUES + 1)
        trust_ridge[0], trust_ridge[-1] = 6.0, -3.0
        self.cue_weights = _minimised(
            trust_ridge,
            lambda weights: (
                functional.binary_cross_entropy_with_logits(cues @ weights, training.acting, reduction="sum") / MOMENTS
                + 0.5 * ((weights - trust_ridge) ** 2).sum()
            ),
        )


def _cues(classes: torch.Tensor, acting: torch.Tensor, prominence: torch.Tensor, moments: torch.Tensor) -> torch.Tensor:
    """[R, K, _CUES + 1], ending in a constant."""
    steady = torch.column_stack([classes.amax(dim=1), prominence, torch.ones(len(classes))])
    return torch.cat([acting[..., None], moments, steady[:, None].expand(-1, MOMENTS, -1)], dim=-1)
