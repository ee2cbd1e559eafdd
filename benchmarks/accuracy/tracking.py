"""The built-in tracker's accuracy on BADJA (Biggs et al., 2018)."""

import json
from pathlib import Path

import cv2
import numpy as np

from tats.extract import track_points
from tats.extract.video.images import FrameFolder

SIDE = 256
_ANNOTATED_SIZE = (1920, 1080)
_LONGEST_GAP_FRAMES = 30


def badja_accuracy(folder: Path, tracker: str) -> dict[str, float]:
    """From each annotated frame to each later one, over the joints visible in both, in percent.

    `folder` holds NAME.json beside NAME/, a folder of frames.
    """
    errors = []
    for file in sorted(folder.glob("*.json")):
        pictures = (frame.rgb() for frame in FrameFolder(str(file.with_suffix(""))).frames())
        frames = np.stack([cv2.resize(rgb, (SIDE, SIDE), interpolation=cv2.INTER_AREA) for rgb in pictures])
        notes = json.loads(file.read_bytes())
        times = [int(Path(note["image_path"]).stem) for note in notes]
        joints = np.array([note["joints"] for note in notes])[..., ::-1] * SIDE / _ANNOTATED_SIZE
        visible = np.array([note["visibility"] for note in notes])
        queries = np.column_stack([np.repeat(times, joints.shape[1]), joints.reshape(-1, 2)])
        xy = track_points(frames, queries, tracker)[0].reshape(len(frames), *joints.shape)
        for start, end in np.ndindex(len(times), len(times)):
            if 0 < times[end] - times[start] <= _LONGEST_GAP_FRAMES:
                distances = np.linalg.norm(xy[times[end], start] - joints[end], axis=-1)
                errors.append(distances[visible[start] & visible[end]])
    within = [100 * float((np.concatenate(errors) < pixels).mean()) for pixels in (1, 2, 4, 8, 16)]
    return {"within_16_px": within[-1], "mean_over_1_to_16_px": float(np.mean(within))}
