"""Tracks that another program saved: one .npz for each clip."""

import zipfile
from pathlib import Path

import numpy as np

from tats.errors import VideoError


def tracks_file(folder: str, clip_id: str) -> Path:
    return Path(folder, f"{clip_id.lstrip('/')}.npz")


def read_tracks(file: Path, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """xy [S, N, 2] and visible [S, N] at the decoded `frames` [S], and the frame [N] of each point's birth."""
    try:
        with np.load(file, allow_pickle=False) as saved:
            xy = saved["tracks"].astype(np.float32)
            visible = saved["visible"] > 0.5 if "visible" in saved else np.ones(xy.shape[:2], bool)
            saved_frames = saved["frame_indices"].astype(np.int64) if "frame_indices" in saved else np.arange(len(xy))
    except FileNotFoundError as error:
        raise VideoError(f"its tracks are missing: {file}") from error
    except (KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise VideoError(f"{file} is not an .npz of plain arrays with one named tracks") from error
    if (
        xy.ndim != 3
        or xy.shape[2] != 2
        or not xy.size
        or visible.shape != xy.shape[:2]
        or saved_frames.shape != xy.shape[:1]
    ):
        raise VideoError(
            f"{file} needs tracks [L, N, 2], visible [L, N] and frame_indices [L], not "
            f"{list(xy.shape)}, {list(visible.shape)} and {list(saved_frames.shape)}"
        )
    gaps = np.diff(saved_frames)
    slack = gaps.max(initial=1) - 1
    if (gaps <= 0).any() or saved_frames[0] - slack > frames[0] or saved_frames[-1] + slack < frames[-1]:
        raise VideoError(
            f"{file} has frames {saved_frames[0]} to {saved_frames[-1]}, and the clip {frames[0]} to {frames[-1]}; "
            "save frame_indices, rising, that span the clip"
        )
    visible &= np.isfinite(xy).all(axis=2)
    first_seen = visible.argmax(axis=0)
    # Some trackers write NaN for a hidden point; it stays where it was last known.
    known = np.where(np.isfinite(xy).all(axis=2), np.arange(len(xy))[:, None], 0)
    xy = np.nan_to_num(xy[np.maximum(np.maximum.accumulate(known), first_seen), np.arange(xy.shape[1])])
    place = np.interp(frames, saved_frames, np.arange(len(xy)))
    before, after, weight = (
        np.floor(place).astype(int),
        np.ceil(place).astype(int),
        (place % 1)[:, None, None],
    )
    born = np.where(visible.any(axis=0), np.where(first_seen > 0, saved_frames[first_seen], 0), frames[-1] + 1)
    return (
        (xy[before] * (1 - weight) + xy[after] * weight).astype(np.float32),
        visible[place.round().astype(int)],
        born,
    )
