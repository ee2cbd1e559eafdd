"""Fits a linear scorer of moments to the marks, in closed form, so that a correction takes a fraction of a second.

Unmarked time is learnt as "none". Every class weighs the same however little of it is marked, so it wins its own kind
of moment even where most of its events are unmarked.

Shapes: N samples, C classes with "none" as the last, PHASES, V windows, D the descriptions' widths together.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tats.predict.timeline.context import WEIGHTS, Window, means_at, side_by_side, windows_for
from tats.predict.timeline.decoding import PHASES
from tats.predict.timeline.excerpts import Excerpt
from tats.predict.timeline.samples import Samples

_RIDGE, _CLEARLY = 0.01, 0.5
_ENOUGH_REPEATS, _PROBES = 8, 128


@dataclass(frozen=True)
class Linear:
    windows: Sequence[Window]
    weights: np.ndarray  # float32 [D, V * C * PHASES]
    bias: np.ndarray  # [C * PHASES]
    held_out: np.ndarray
    """[N, C, PHASES], each sample's scores from a fit without its trial."""


def fit_linear(excerpts: Sequence[Excerpt], samples: Samples, count: int) -> Linear:
    spans = [span for excerpt in excerpts for span in excerpt.spans]
    events = [span for span in spans if span.label is not None]
    usual = np.median([len(span.moments) for span in [span for span in events if not span.part] or events])
    windows = windows_for(float(usual), in_context=any(span.start > 1 for span in spans))
    values = np.concatenate(
        [
            np.stack([means_at(described, window, moments) for window in windows], axis=1)
            for place, moments in samples.by_excerpt()
            for described in [side_by_side(excerpts[place].moments)]
        ]
    )  # [N, V, D]
    centre = np.tensordot(samples.balanced(), values, 1)
    values -= centre
    scales = _scales(values, [excerpts[0].moments[name].shape[1] for name in WEIGHTS], windows, samples)
    values *= scales
    flat, targets = values.reshape(len(values), -1), _targets(samples, count)

    gram, held_out = flat @ flat.T + 1, np.zeros_like(targets)  # The constant stands for a bias.

    def solved(some: np.ndarray) -> np.ndarray:
        """Balanced anew, or a class would weigh least just where its own recording is held out."""
        kernel = gram[np.ix_(some, some)] + np.diag(_RIDGE / samples[some].balanced())
        return np.asarray(np.linalg.solve(kernel, targets[some]))

    for own in (samples.trial == trial for trial in np.unique(samples.trial[samples.testable()])):
        held_out[own] = gram[np.ix_(own, ~own)] @ solved(~own)
    # Unmarked time that the other trials clearly take for an event is likely one that nobody has marked yet.
    best = held_out.reshape(-1, count, PHASES).mean(axis=2)
    kept = samples.marked | (best[:, :-1].max(axis=1) < np.maximum(_CLEARLY, best[:, -1]))
    solution = np.zeros_like(targets)
    solution[kept] = solved(kept)
    weights = (flat.T @ solution).reshape(*scales.shape, -1) * scales[..., None]
    bias = solution.sum(axis=0) - np.tensordot(centre, weights, 2)
    return Linear(
        windows, weights.swapaxes(0, 1).reshape(scales.shape[1], -1), bias, held_out.reshape(-1, count, PHASES)
    )


def _targets(samples: Samples, count: int) -> np.ndarray:
    """[N, C * PHASES]. Half of a target is the class's, and half its phase's."""
    phases = (1 - np.abs((samples.progress[:, None] * PHASES - 0.5).clip(0, PHASES - 1) - np.arange(PHASES))).clip(0)
    phases = np.where((samples.label[:, None] == count - 1) | np.isnan(phases), 1, (1 + PHASES * phases) / 2)
    return (np.eye(count)[samples.label][..., None] * phases[:, None]).reshape(len(phases), -1).astype(np.float32)


def _scales(centred: np.ndarray, widths: Sequence[int], windows: Sequence[Window], samples: Samples) -> np.ndarray:
    """[V, D]. A description counts as far as it tells the classes apart alike in different folds.

    That is its kernel's alignment with the labels, over pairs from different folds.
    """
    weights, flat, starts = samples.balanced(), centred.reshape(len(centred), -1), np.cumsum([0, *widths[:-1]])
    members = np.eye(samples.label.max() + 1, dtype=np.float32)[samples.label]
    targets = (members - weights @ members) * weights[:, None]
    agreed = ((targets.T @ flat) ** 2).sum(axis=0)
    for own in samples.folds():
        agreed -= ((targets[own].T @ flat[own]) ** 2).sum(axis=0)
    agreed, variance = (
        np.add.reduceat(one.reshape(len(windows), -1), starts, axis=1) for one in (agreed, weights @ flat**2)
    )
    probes = np.unique(np.linspace(0, len(flat) - 1, _PROBES).astype(int))
    apart = samples.fold[probes, None] != samples.fold[probes]
    kernels = (part @ part.swapaxes(1, 2) for part in np.split(centred[probes].swapaxes(0, 1), starts[1:], axis=2))
    sizes = np.sqrt([(kernel**2 * apart).sum(axis=(1, 2)) for kernel in kernels]).T
    alignment = (agreed / (sizes + 1e-9)).clip(0)

    # It takes classes that recur in several folds to show anything.
    repeats = samples.repeats()
    trust = 2 * (repeats > 0).mean() * min(1, repeats.sum() / _ENOUGH_REPEATS) ** 0.5
    shares = np.outer([window.weight for window in windows], list(WEIGHTS.values()))
    shares *= (alignment / (alignment.max() + 1e-12) + 0.03) ** trust
    variance += np.where(np.array(widths) < 20, 0.3, 1e-3)  # A few bins that hardly vary hold only noise.
    return np.sqrt(shares / shares.sum() / variance).repeat(widths, axis=1).astype(np.float32)
