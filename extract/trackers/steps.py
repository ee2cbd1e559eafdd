"""What happens from one frame to another: the camera's move, the change of light, everything else's flow, or a cut.

Shapes: F frames, P pairs. Brightness is in grey levels, after dim frames have been brightened.
"""

from dataclasses import dataclass, fields

import torch

from tats.extract.device import needed
from tats.extract.filters import blur, resample
from tats.extract.trackers.background import camera_flow, fit_camera, fit_light, median, probes, shows_a_pan
from tats.extract.trackers.canvas import PIXEL, SIDE, lattice, length
from tats.extract.trackers.flow import propagated, refined, searched, warped
from tats.store.arrays import FLOW_SAMPLES

CELLS = SIDE // 2
# The channels of `Steps.field`.
OWN = slice(0, 2)
"""The flow less the camera's."""
EVIDENCE = slice(2, 3)
"""How much better that explains the next frame than the camera alone does. Up to 1 is noise."""
UNEXPLAINED = slice(3, 4)
"""The share of the camera's misfit that the flow leaves."""
FIGURE = slice(4, 5)
"""From -1, for the colour of what is still nearby, to 1, for that of what moves."""
CROWD = slice(5, 7)
"""The own flow of whatever surely moves nearby."""
TOWARDS = slice(7, 9)
"""The way to the middle of the moving figure nearby."""

Pyramid = dict[int, torch.Tensor]
"""Images by their side."""

_CONTRAST, _MOST_BRIGHTENING = 48.0, 4.0
_UNCHANGED_LEVELS = 2.0


@dataclass(frozen=True)
class Steps:
    changed: torch.Tensor  # bool [P]. Where it is false, the rest means nothing.
    cut: torch.Tensor  # bool [P]
    camera: torch.Tensor  # [P, 2, 3]
    light: torch.Tensor  # [P, 2], the gain and offset that take the first frame's brightness to the second's
    field: torch.Tensor  # [P, 9, CELLS, CELLS]
    busiest: torch.Tensor  # [P, FLOW_SAMPLES, 5]: place, own flow and weight, in fractions of the frame

    def __getitem__(self, pairs: torch.Tensor) -> "Steps":
        return Steps(*(getattr(self, field.name).index_select(0, pairs) for field in fields(self)))


def brighten(frames: torch.Tensor) -> torch.Tensor:
    """Gives dim frames [F, 3, SIDE, SIDE] ordinary contrast in place, so that one set of thresholds serves."""
    spread = frames[..., ::4, ::4].flatten(2).std(dim=2).mean(dim=1)
    return frames.mul_((_CONTRAST / spread.clamp_min(1)).clamp(1, _MOST_BRIGHTENING)[:, None, None, None])


def measure_steps(frames: torch.Tensor, pairs: torch.Tensor, at_once: int, *, coarse: bool) -> Steps:
    """Between `frames` [F, 3, SIDE, SIDE], for each of `pairs` [P, 2]. `coarse` leaves out the finest level."""
    colours, count = _pyramid(frames), len(pairs)
    greys, (before, after) = (
        {side: rgb.mean(dim=1, keepdim=True) for side, rgb in colours.items()},
        colours[32][pairs.T],
    )
    changed = (after - before).abs_().amax(dim=(1, 2, 3)) > _UNCHANGED_LEVELS
    cut, camera, light = torch.zeros_like(changed), frames.new_zeros(count, 2, 3), frames.new_zeros(count, 2)
    field, busiest = frames.new_zeros(count, TOWARDS.stop, CELLS, CELLS), frames.new_zeros(count, FLOW_SAMPLES, 5)
    numbers = torch.arange(count, device=frames.device)[needed(changed)]
    for part in numbers.tensor_split(-(-len(numbers) // at_once)) if len(numbers) else ():
        ends = pairs[part].T
        first, second = ({side: grey.index_select(0, rows) for side, grey in greys.items()} for rows in ends)
        measured = _measure(first, second, colours[CELLS].index_select(0, ends[0]), coarse)
        for whole, values in zip((cut, camera, light, field, busiest), measured, strict=True):
            whole[part] = values
    return Steps(changed, cut & changed, camera, light, field, busiest * (changed & ~cut)[:, None, None])


def _pyramid(image: torch.Tensor) -> Pyramid:
    levels = {SIDE: image}
    for side in (64, 32, 16):
        levels[side] = resample(levels[2 * side], side)
    return levels


def _flow_and_light(first: Pyramid, second: Pyramid, coarse: bool) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Flow [P, 2, CELLS, CELLS], gain and offset. Each needs the other, so they are found in turn."""
    pair = first[16] + median(probes(second[16] - first[16]))[..., None], second[16]
    flow = searched(*pair, pair[0].new_zeros(len(pair[0]), 2, 16, 16), reach=3, window=2.25)
    flow = refined(*pair, flow, window=1.5, steps=1)
    gain, offset = fit_light(first[16], warped(second[16], flow))

    pair, flow = (first[32] * gain + offset, second[32]), resample(flow, 32)
    flow = refined(*pair, propagated(*pair, flow, torch.zeros_like(flow)), window=2, steps=1)
    camera = fit_camera(flow)
    gain, offset = fit_light(first[32], warped(second[32], flow))
    pair = first[32] * gain + offset, second[32]
    flow = refined(*pair, searched(*pair, flow, reach=1, window=1.3), window=1.3, steps=1)

    pair = first[64] * gain + offset, second[64]
    flow = refined(*pair, propagated(*pair, resample(flow, 64), camera_flow(camera, 64)), window=1.2, steps=1)
    if not coarse:
        flow = refined(first[SIDE] * gain + offset, second[SIDE], propagated(*pair, flow), window=0.7, steps=2)
    return flow, gain, offset


def _measure(first: Pyramid, second: Pyramid, colour: torch.Tensor, coarse: bool) -> tuple[torch.Tensor, ...]:
    flow, gain, offset = _flow_and_light(first, second, coarse)
    side = CELLS if coarse else SIDE
    camera, relit, after = fit_camera(flow), first[side] * gain + offset, second[side]

    def misfit(seen: torch.Tensor) -> torch.Tensor:
        return blur((seen - relit).abs_(), 0.8, CELLS)

    still, panned = misfit(after), misfit(warped(after, camera_flow(camera, side)))
    flowed = misfit(warped(after, flow if coarse else resample(flow, side)))
    pans = shows_a_pan(still, panned)
    camera, panned = camera * pans[..., 0], torch.lerp(still, panned, pans.float())
    drift = camera_flow(camera, CELLS)
    # What is about to leave the frame has nothing to be matched with.
    ends = lattice(CELLS, flow.device)[:2] + drift + 3 * drift.clamp(-PIXEL, PIXEL)
    stays = (ends.abs_().amax(dim=1, keepdim=True) < 1).float()
    own, explained = (flow - drift).mul_(stays), (panned - flowed).mul_(stays)
    # A sharp edge shows the slightest error in the camera's move.
    edges = misfit(resample(first[side // 2] * gain + offset, side))
    evidence = explained / (0.5 * edges).add_(median(probes(panned))[..., None] + 0.5)

    # At a cut nothing explains the new picture, beside either its contrast or its fine detail.
    left, thumbnail = torch.minimum(flowed, panned).mean(dim=(1, 2, 3)), first[32] * gain + offset
    contrast = (thumbnail - thumbnail.mean(dim=(2, 3), keepdim=True)).abs_().mean(dim=(1, 2, 3))
    detail = (relit - resample(thumbnail, side)).abs_().mean(dim=(1, 2, 3))
    cut = (left > 0.3 * (contrast + 4)) & (left > 0.9 * (detail + 1))

    figure, crowd, towards = _surroundings(own, (evidence - 0.7).clamp_(0, 2), colour)
    field = torch.cat([own, evidence.add_(figure, alpha=2), flowed / (panned + 2), figure, crowd, towards], dim=1)
    return cut, camera, torch.cat([gain, offset], dim=1)[..., 0, 0], field, _busiest(own, explained)


def _spread(values: torch.Tensor, weights: torch.Tensor, sigma_cells: float) -> tuple[torch.Tensor, torch.Tensor]:
    """Weighted sums of `values` around each cell, and of the weights. So wide a blur needs few cells."""
    sums = resample(blur(torch.cat([values * weights, weights], dim=1), sigma_cells / 4, CELLS // 4), CELLS)
    return sums[:, :-1], sums[:, -1:]


def _surroundings(own: torch.Tensor, moving: torch.Tensor, colour: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """FIGURE, CROWD and TOWARDS. A blank patch shows no flow, but its colour tells whether it is actor or wall."""
    (lively, density), (calm, room) = (_spread(colour, w, 4.7) for w in (moving, (1 - blur(moving, 1)).clamp_(1e-3, 1)))
    nearer = (colour - calm / room).abs_().sub_((colour - lively / (density + 1e-6)).abs_()).mean(dim=1, keepdim=True)
    figure = nearer.div_(5).clamp_(-1, 1).mul_((density / 0.2).clamp_(max=1))
    flows, movers = _spread(own, moving, 3.6)
    xy = lattice(CELLS, own.device)[:2]
    places, mass = _spread(xy, moving * figure.relu(), 3.6)
    return figure, flows / (movers + 0.02), (places - xy * mass).div_(mass + 0.01)


def _busiest(own: torch.Tensor, explained: torch.Tensor) -> torch.Tensor:
    """Flow where a frame is busiest. Tracks slide off fast, thin limbs; a single step's flow does not."""
    trust = explained.clamp(0.05, 20)
    own = blur(own * trust, 1.5).div_(blur(trust, 1.5)).div_(2)
    speed = length(own)
    sampled = probes(speed)
    jitter = sampled.topk(sampled.shape[2] // 5, dim=2).values[..., -1:, None]
    # Only flow that explains a change counts: not its spill over plain background, nor a blinking overlay.
    weights = (speed - jitter).relu_().mul_((explained / 12).clamp_(0, 1)).flatten(1)
    weights, cells = weights.topk(FLOW_SAMPLES, dim=1, sorted=False)
    places = (lattice(CELLS, own.device)[:2].flatten(1)[:, cells].transpose(0, 1) + 1) / 2
    moves = own.flatten(2).gather(2, cells[:, None].expand(-1, 2, -1))
    return (torch.cat([places, moves, weights[:, None]], dim=1) * (weights[:, None] > 0)).mT
