"""Fits the mixer's few weights, on real sets and on generated ones that are hard in other ways."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from benchmarks.accuracy.tasks import Embedded, Task
from benchmarks.data.suite import ClipSet
from tats.models.encoders import pooled_encoders
from tats.models.mixer import Mixer
from tats.models.names import readers
from tats.models.points.playing import BACKWARDS, MIRRORED, Playing
from tats.train.run import untrained_model


@dataclass(frozen=True)
class Kind:
    """Of episode, with how much it counts."""

    clips: str
    weight: float
    way: int = 5
    shot: int = 1
    twins: Playing | None = None


KINDS = (
    *(Kind(name, 1) for name in ("JHMDB", "Overhead", "Dark", "Order", "Gaits")),
    *(Kind(name, 1.5) for name in ("Weizmann", "JHMDB training")),
    *(Kind(name, 0.8) for name in ("Rooms", "Objects", "Figures", "Gaits apart")),
    *(Kind(name, 0.2, shot=4) for name in ("JHMDB training", "Weizmann", "Overhead", "Dark", "Gaits", "Objects")),
    Kind("JHMDB training", 0.4, way=2),
    Kind("JHMDB training", 1, way=2, twins=BACKWARDS),
    Kind("Gaits", 0.15, way=2),
    Kind("Objects", 0.15, way=2, twins=BACKWARDS),
    *(Kind(name, 0.15, way=2, twins=MIRRORED) for name in ("Objects", "Weizmann", "Gaits apart")),
    Kind("Objects", 0.15, twins=MIRRORED),
)
_SAME_FOOTAGE = {"JHMDB", "Order"}
_WITH_ENCODER, _WITH_WRONG_NAMES = 0.3, 0.7
_NO_ACTIONS = ("apple", "blue", "cedar", "delta", "ember", "friday", "granite", "honey", "ivory", "june", "kettle")
_EPISODES, _AT_ONCE, _STEPS, _RATE = 1000, 32, 150, 0.15
_CUE_DECAY, _OTHER_DECAY = 2e-4, 1e-5
_TRANSFORMER_START = 1.5
"""Its log weight, which only training can fit: about a twentieth of the whole."""
Weighted = list[tuple[Kind, float, Task]]


def class_names(clips: ClipSet) -> list[str]:
    """In Order, both directions get the action's name."""
    return [label.removesuffix(" backwards") for classes in clips.contests for label in classes]


class Fitter:
    def __init__(self, sets: Mapping[str, ClipSet]) -> None:
        self.embedded = {
            name: Embedded(clips, untrained_model(clips.store.tokens, pooled_encoders(clips.store)))
            for name, clips in sets.items()
        }
        kinds = [kind for kind in KINDS if kind.clips in sets]
        self._seen: Weighted = [entry for kind in kinds for entry in self._tasks(kind)]
        self._named: Weighted = [entry for kind in kinds if not kind.twins for entry in self._named_tasks(kind)]

    def _tasks(self, kind: Kind) -> Iterator[tuple[Kind, float, Task]]:
        clips = self.embedded[kind.clips]
        for encoder in (None, *range(len(clips.model.encoders))):
            task = clips.task(kind.way, kind.shot, kind.twins, count=_EPISODES, encoder=encoder)
            yield kind, 1 if encoder is None else _WITH_ENCODER, task

    def _named_tasks(self, kind: Kind) -> Iterator[tuple[Kind, float, Task]]:
        clips = self.embedded[kind.clips]
        names, encoders = class_names(clips.clips), clips.model.encoders
        for encoder in map(encoders.index, readers(encoders)):
            for weight, some in ((1, names), (_WITH_WRONG_NAMES, _NO_ACTIONS[: len(names)])):
                yield kind, weight, clips.task(kind.way, kind.shot, count=_EPISODES, encoder=encoder, names=some)

    def fit(self, without: str | None = None) -> dict[str, Any]:
        """First the streams' weights, then how sure the scores may be, then how far to trust names."""
        left_out = _SAME_FOOTAGE if without in _SAME_FOOTAGE else {without}
        seen, named = ([one for one in tasks if one[0].clips not in left_out] for tasks in (self._seen, self._named))
        mixer, generator = _starting_mixer([task for _, _, task in seen]), torch.Generator().manual_seed(0)
        for _, _, task in (*seen, *named):
            for name, parameter in mixer.named_parameters():
                setattr(task.mixer, name, parameter)

        def chances(task: Task, log_scale: torch.Tensor | float = 0) -> torch.Tensor:
            logits = task.logits(torch.randint(len(task.across), (_AT_ONCE,), generator=generator))
            return (logits * torch.as_tensor(log_scale).exp()).softmax(dim=-1).diagonal(dim1=1, dim2=2) + 1e-6

        # Hopeless queries should not steer the weights, nor should one set's being easier than another.
        scales, weights = torch.zeros(len(seen), requires_grad=True), mixer.weights
        start = weights.detach().clone()
        _descend(
            [weights, mixer.pooled, scales],
            lambda: (
                _mean(seen, lambda number, task: 2 - 2 * chances(task, scales[number]).sqrt())
                + _CUE_DECAY * weights[1:-1].square().sum()
                + _OTHER_DECAY * (weights - start)[[0, -1]].square().sum()
            ),
        )
        _descend([mixer.sharpness], lambda: _mean(seen, lambda _, task: -chances(task).log()), _STEPS // 3)
        if named:
            _descend([mixer.names], lambda: _mean(named, lambda _, task: 2 - 2 * chances(task).sqrt()), _STEPS // 2)
        return mixer.fitted()


def _starting_mixer(tasks: Sequence[Task]) -> Mixer:
    """Owes nothing to the shipped one. Every stream starts with the same say."""
    mixer = Mixer([], tasks[0].mixer.unrelated, known=tasks[0].mixer.known)
    for parameter in mixer.parameters():
        parameter.data.zero_()
    for place, name in enumerate(mixer.known):
        having = [task.among[..., 2 + task.mixer.streams.index(name)] for task in tasks if name in task.mixer.streams]
        spreads = [among[:, 0, 0].mean() - among[:, 0, -1].mean() for among in having]
        mixer.weights.data[0, place] = -torch.stack(spreads).log().mean() if spreads else _TRANSFORMER_START
    mixer.sharpness.data[0], mixer.weights.data[-1], mixer.names.data = 2.5, 1, torch.tensor([-1.0, 2, 2])
    return mixer


def _mean(tasks: Weighted, loss: Callable[[int, Task], torch.Tensor]) -> torch.Tensor:
    weights = torch.tensor([kind.weight * share for kind, share, _ in tasks])
    return (
        torch.stack([loss(number, task).mean() for number, (_, _, task) in enumerate(tasks)]) @ weights / weights.sum()
    )


def _descend(parameters: Sequence[torch.Tensor], loss: Callable[[], torch.Tensor], steps: int = _STEPS) -> None:
    optimiser = torch.optim.Adam(parameters, betas=(0.8, 0.95))
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = _RATE * min(1, 2.2 * (1 - step / steps))
        optimiser.zero_grad()
        loss().backward(inputs=parameters)
        optimiser.step()


def as_json(fitted: Mapping[str, Any]) -> str:
    """A line for each stream."""
    streams = ",\n".join(f"    {json.dumps(name)}: {json.dumps(row)}" for name, row in fitted["streams"].items())
    rest = "".join(
        f",\n  {json.dumps(name)}: {json.dumps(value)}" for name, value in fitted.items() if name != "streams"
    )
    return f'{{\n  "streams": {{\n{streams}\n  }}{rest}\n}}\n'
