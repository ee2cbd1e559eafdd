"""A cached clip's pictures: from its video where that is still at hand, and otherwise from its tokens."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from tats.errors import TatsError, VideoError
from tats.extract.video.opening import open_video
from tats.extract.video.planes import Size
from tats.runtime.durable import Location
from tats.sources import fingerprint
from tats.store import Clip, QueryStore, Store


def scaled(size: Size, longest: int) -> Size:
    return max(1, round(size[0] * longest / max(size))), max(1, round(size[1] * longest / max(size)))


def existing_root(root: Location | None) -> Location | None:
    if root is not None and not os.path.isdir(root):
        raise TatsError(f"--root is {root}, which is not a folder. Name the folder that the videos are in now.")
    return root


def missing_videos_text(missing: int, total: int, root: Location | None) -> str:
    where = f"neither where they were extracted nor in {root}" if root else "not where they were extracted"
    return (
        f"{missing} of {total} clips are drawn without their frames: the videos are {where}, or have changed. "
        "Name the folder that holds them with --root."
    )


def moved_videos(clip_ids: Sequence[str], root: Location | None) -> list[str]:
    """Where these clips' videos would be below `root`."""
    return [os.path.join(root, name.partition("#t=")[0].partition("#w=")[0]) for name in clip_ids] if root else []


def video_frames(
    store: Store | QueryStore, clip_id: str, numbers: Sequence[int], size: Size, root: Location | None = None
) -> list[np.ndarray] | None:
    """uint8 RGB, or None unless the very file that was extracted is at its old path or below `root`."""
    known = [store.fact(clip_id, f"source_{name}") for name in ("bytes", "stamp", "sha256")]
    old = store.fact(clip_id, "path")
    parts = Path(old).parts  # `root` may stand for any folder above the video.
    below = [os.path.join(root, *parts[start:]) for start in range(1, len(parts))] if root else []
    for path in (old, *moved_videos([clip_id], root), *below):
        with suppress(VideoError, OSError):
            if fingerprint.is_unchanged(path, *known):
                wanted, frames = set(numbers), {}
                for number, frame in enumerate(open_video(path).frames()):
                    if number in wanted:
                        frames[number] = frame.rgb(size)
                    if len(frames) == len(wanted):
                        return [frames[number] for number in numbers]
    return None


def path_frames(clip: Clip) -> list[int]:
    """The decoded frame of each position of the paths."""
    return list(
        np.linspace(clip.frame_indices[0], clip.frame_indices[-1], len(clip.paths)).round().astype(int).tolist()
    )


def token_colours(clip: Clip) -> np.ndarray:
    """uint8 [T, rows, cols, 3]: the three directions in which this clip's tokens vary most."""
    tokens = clip.tokens.reshape(-1, clip.codes.shape[-1])
    tokens = tokens - tokens.mean(axis=0)
    axes = np.random.default_rng(0).normal(size=(tokens.shape[1], 3)).astype(np.float32)
    for _ in range(8):  # Many times faster than a full decomposition, and close enough for colours.
        axes = np.linalg.qr(tokens.T @ (tokens @ axes))[0]
    values = tokens @ axes
    low, high = np.percentile(values, [2, 98], axis=0)
    return np.asarray(((values - low) / (high - low + 1e-9)).clip(0, 1) * 255, np.uint8).reshape(*clip.scale.shape, 3)


def clip_frames(
    store: Store, clip: Clip, steps: Sequence[int], longest: int, root: Location | None = None
) -> list[np.ndarray] | None:
    """At these positions of the paths, if the video is at hand."""
    numbers = path_frames(clip)
    return video_frames(store, clip.id, [numbers[step] for step in steps], scaled(clip.size, longest), root)


def token_pictures(clip: Clip, steps: Sequence[int], longest: int) -> list[np.ndarray]:
    """What stands in for `clip_frames`."""
    colours, size = token_colours(clip), scaled(clip.size, longest)
    centres = np.stack(np.meshgrid(*((np.arange(side) + 0.5) / side for side in size)), axis=-1)
    cells = clip.patch_cells(centres * clip.size)
    return [colours[round(step / clip.stride)].reshape(-1, 3)[cells] for step in steps]
