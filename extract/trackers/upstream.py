"""CoTracker and TAPIR, run by their own packages and weights.

Shapes: L frames, N points.
"""

import importlib
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tats.errors import TatsError
from tats.extract.video.planes import Size
from tats.runtime.hardware import pick_device

TrackFunction = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""uint8 RGB [L, H, W, 3] and queries [N, 3] as (t, x, y), to xy [L, N, 2] and visible [L, N]."""


@dataclass(frozen=True)
class Upstream:
    module: str
    repository: str
    weights_url: str
    canvas: Size
    """The model's own input size, so that its resizing changes nothing."""
    needs: str = ""
    """What its torch model imports. It declares more, such as JAX and an OpenCV that would replace ours."""

    @property
    def install_command(self) -> str:
        command = f"pip install --no-deps git+https://github.com/{self.repository}"
        return f"{command} && pip install {self.needs}" if self.needs else command


UPSTREAM = {
    "cotracker2": Upstream(
        "cotracker.predictor",
        "facebookresearch/co-tracker",
        "https://huggingface.co/facebook/cotracker/resolve/main/cotracker2.pth",
        (512, 384),
    ),
    "cotracker3": Upstream(
        "cotracker.predictor",
        "facebookresearch/co-tracker",
        "https://huggingface.co/facebook/cotracker3/resolve/main/scaled_offline.pth",
        (512, 384),
    ),
    "tapir": Upstream(
        "tapnet.torch.tapir_model",
        "google-deepmind/tapnet",
        "https://storage.googleapis.com/dm-tapnet/bootstap/bootstapir_checkpoint_v2.pt",
        (256, 256),
        "dm-tree einshape",
    ),
}


def import_upstream(name: str, folder: str | None) -> Any:
    """From a checkout in `folder`, or else the installed package."""
    upstream = UPSTREAM[name]
    if folder and folder not in sys.path and Path(folder, upstream.module.partition(".")[0]).is_dir():
        sys.path.append(folder)
    try:
        return importlib.import_module(upstream.module)
    except ImportError as error:
        raise TatsError(
            f"--tracker {name} needs the package {error.name}. Run `{upstream.install_command}`, "
            "or name a checkout with --tracker-dir."
        ) from error


def find_weights(name: str, folder: str | None) -> Path:
    """In `folder` or its checkpoints/, or else downloaded once to where torch.hub would put them."""
    url = UPSTREAM[name].weights_url
    file = url.rpartition("/")[2]
    if folder:
        for path in (Path(folder, file), Path(folder, "checkpoints", file)):
            if path.is_file():
                return path
        raise TatsError(f"{folder} has no {file}. Download {url} into it.")
    import torch

    path = Path(torch.hub.get_dir(), "checkpoints", file)
    if not path.is_file():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            torch.hub.download_url_to_file(url, str(path), progress=sys.stderr.isatty())
        except OSError as error:
            raise TatsError(
                f"Cannot download {url}: {error}. Name a folder that holds it with --tracker-dir."
            ) from error
    return path


@contextmanager
def _encoding_once(encoder: Any) -> Iterator[Callable[[], None]]:
    """After the `rewind` that this gives, the encoder repeats its answers so far: later calls see the same frames."""
    answers: list[Any] = []
    encode = encoder.forward

    def remember(frames: Any) -> Any:
        answers.append(encode(frames))
        return answers[-1]

    def rewind() -> None:
        remaining = iter(answers)
        encoder.forward = lambda frames: next(remaining)

    encoder.forward = remember
    try:
        yield rewind
    finally:
        del encoder.forward


def load_upstream(name: str, folder: str | None, device_name: str) -> TrackFunction:
    import torch

    package, file, device = (
        import_upstream(name, folder),
        find_weights(name, folder),
        pick_device(device_name),
    )
    if name == "tapir":
        model = network = package.TAPIR(pyramid_level=1)
    else:
        v2 = name == "cotracker2"
        model = package.CoTrackerPredictor(checkpoint=None, v2=v2, window_len=8 if v2 else 60)
        network = model.model
    try:
        weights = torch.load(file, map_location="cpu", weights_only=True)
        network.load_state_dict(weights.get("model", weights))
    except (pickle.UnpicklingError, RuntimeError, EOFError, AttributeError) as error:
        raise TatsError(
            f"{file} does not hold {name}'s weights. Download {UPSTREAM[name].weights_url} again."
        ) from error
    model.to(device).eval()

    # Both put pixel centres elsewhere or order their axes otherwise; each function converts in and out.
    @torch.no_grad()
    def tapir(frames: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        video = torch.from_numpy(frames).to(device)[None] / 127.5 - 1
        output = model(video, torch.from_numpy(queries[:, [0, 2, 1]]).to(device)[None], query_chunk_size=64)
        found = (1 - output["occlusion"].sigmoid()) * (1 - output["expected_dist"].sigmoid()) > 0.5
        return output["tracks"][0].transpose(0, 1).cpu().numpy(), found[0].T.cpu().numpy()

    @torch.no_grad()
    def cotracker(frames: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        video = torch.from_numpy(frames).to(device).permute(0, 3, 1, 2)[None].float()
        xy, visible = (
            np.zeros((len(frames), len(queries), 2), np.float32),
            np.zeros((len(frames), len(queries)), bool),
        )
        # One clip and one seed frame a call, as the paper has it: points in a call affect each other,
        # memory grows with their number, and CoTracker3 fails on a batch of clips.
        with _encoding_once(network.fnet) as rewind:
            for seed_frame in np.unique(queries[:, 0]):
                points = np.flatnonzero(queries[:, 0] == seed_frame)
                centred = torch.from_numpy(queries[points] - np.array([0, 0.5, 0.5], np.float32)).to(device)
                tracks, seen = model(video, queries=centred[None])
                xy[:, points], visible[:, points] = tracks[0].cpu().numpy() + 0.5, seen[0].cpu().numpy()
                rewind()
        return xy, visible

    return tapir if name == "tapir" else cotracker
