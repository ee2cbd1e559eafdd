"""Tracks that another program saved: one .npz for each clip."""

import zipfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from tats.errors import VideoError
from tats.sources.clips import printable
from tats.sources.fingerprint import content_sha256
from tats.store import index, layout
from tats.store.files import Files
from tats.store.layout import FeatureSet


def tracks_file(folder: str, clip_id: str) -> Path:
    return Path(folder, f"{clip_id.lstrip('/')}.npz")


def name_of_folder(files: Files, folder: str) -> str:
    """As much of the end of its path as tells it from other folders in the store: out, or else tapir/out.

    A folder that has been moved or copied keeps its name.
    """
    held = defaultdict(list)
    for features in layout.sound_feature_sets(files):
        if features.origin.get("tracks_path") == printable(folder):
            return str(features.settings["tracks_folder"])
        held[features.settings.get("tracks_folder")].append(features)
    parts = Path(folder).parts
    names = [str(Path(*parts[-length:])) for length in range(1, len(parts) + 1)]
    return next((name for name in names if all(_holds(folder, files, one) for one in held[name])), folder)


def _holds(folder: str, files: Files, features: FeatureSet) -> bool:
    """Whether it has the very files that the set was imported from."""
    rows = index.read_table(files, features.index, index.FEATURE_SCHEMA).select(["id", "tracks_sha256"]).drop_null()
    known = {tracks_file(folder, row["id"].partition("#w=")[0]): row["tracks_sha256"] for row in rows.to_pylist()}
    return all(file.is_file() and content_sha256(str(file)) == sha256 for file, sha256 in known.items())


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
