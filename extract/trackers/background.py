"""What most of a picture does between two frames: the camera's move, and the change of light.

Both are least squares, reweighted from the median so that the actor does not pull them. Shapes: P pairs.
"""

import torch
from torch.nn import functional

from tats.extract.trackers.canvas import PIXEL, lattice, length

_PROBES = 16
_LEAST_AGREEING, _LEAST_WIDTH = 0.03, 0.6
"""Shares of the frame's area and width."""


def probes(images: torch.Tensor) -> torch.Tensor:
    """[..., 256] evenly spread values of square images."""
    stride = images.shape[-1] // _PROBES
    return images[..., stride // 2 :: stride, stride // 2 :: stride].flatten(-2)


def median(values: torch.Tensor) -> torch.Tensor:
    return values.median(dim=-1, keepdim=True).values


def _trust(error: torch.Tensor, noise: float) -> torch.Tensor:
    return (error / (median(error) + noise)).square_().add_(1).square_().reciprocal_()


def fit_light(before: torch.Tensor, after: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The gain and offset [P, 1, 1, 1] from one of two aligned grey images to the other."""
    before = probes(before)
    change = probes(after) - before
    fitted = median(change)
    for _ in range(3):
        weights = _trust((change - fitted).abs_(), noise=0.5)
        weights /= weights.sum(dim=2, keepdim=True)
        middle = weights @ before.mT
        spread = weights * (before - middle)
        slope = (spread @ change.mT / (spread @ before.mT + 25)).clamp_(-0.5, 1)  # A flat image tells no gain.
        offset = weights @ change.mT - slope * middle
        fitted = torch.addcmul(offset, slope, before)
    return 1 + slope[..., None], offset[..., None]


def fit_camera(flow: torch.Tensor) -> torch.Tensor:
    """[P, 2, 3], which takes (x, y, 1) to the camera's share of its move."""
    places, moves = probes(lattice(flow.shape[-1], flow.device)), probes(flow)
    camera, ridge = functional.pad(median(moves), (2, 0)), 1e-3 * torch.eye(3, device=flow.device)
    for _ in range(4):
        left = moves - camera @ places
        weighted = places * _trust(length(left), noise=0.02 * PIXEL)
        normal = weighted @ places.T + ridge
        # torch's solvers wait for the device to learn whether they failed.
        adjugate = torch.linalg.cross(normal.roll(-1, 1), normal.roll(1, 1))
        camera = camera + left @ weighted.mT @ adjugate / (normal * adjugate)[:, :1].sum(dim=2, keepdim=True)
    return camera


def camera_flow(camera: torch.Tensor, side: int) -> torch.Tensor:
    return (camera @ lattice(side, camera.device).flatten(1)).unflatten(2, (side, side))


def shows_a_pan(still: torch.Tensor, panned: torch.Tensor) -> torch.Tensor:
    """bool [P, 1, 1, 1], from the misfits with and without the camera's move.

    An actor on a blank background must not be taken for the camera, so what agrees has to be spread across the frame.
    """
    votes, x = ((still - panned) * 4).clamp_(-1, 1), lattice(still.shape[-1], still.device)[0, 0]
    columns = votes.relu().sum(dim=2, keepdim=True) + 1e-6
    columns /= columns.sum(dim=3, keepdim=True)
    variance = (columns * x * x).sum(dim=3, keepdim=True) - (columns * x).sum(dim=3, keepdim=True) ** 2
    return (votes.mean(dim=(2, 3), keepdim=True) > _LEAST_AGREEING) & (variance > _LEAST_WIDTH**2 / 3)
