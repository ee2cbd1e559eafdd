"""One clip with its trails, as a contact sheet or a moving picture."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tats.errors import TatsError, some
from tats.pictures.drawing import class_colour, contact_sheet, with_boxes, with_trails
from tats.pictures.files import encode_picture, encode_video
from tats.pictures.footage import clip_frames, missing_videos_text, moved_videos, token_pictures
from tats.runtime.durable import Location
from tats.runtime.outputs import claim_output
from tats.runtime.progress import note
from tats.viewer.browser.answers import Browser

_SHEET_PIXELS, _MOVING_PIXELS, _COLUMNS = 320, 640, 4
_SLOWEST_FPS, _FASTEST_FPS = 4, 30


def render_clip(
    store: Location | None,
    clip_id: str | None,
    file: Location,
    *,
    features: Sequence[str] = (),
    run: Location | None = None,
    root: Location | None = None,
    overwrite: bool = False,
) -> Path:
    """`file` ends in .png, .gif or .mp4. With no id, the store's first clip is drawn."""
    browser = Browser(store, features, run, root)
    data = browser.store
    if not data.ids:
        raise TatsError(f"{data.location} has no complete clip to draw (failed: {some(data.failed) or 'none'}).")
    clip = data[clip_id or data.ids[0]]
    videos = data.listed["path"].to_pylist() + moved_videos(data.listed["id"].to_pylist(), root)
    output = claim_output("--render", file, (".png", ".gif", ".mp4"), overwrite=overwrite, inputs=videos)
    kind = output.suffix
    steps = range(0, len(clip.paths), clip.stride if kind == ".png" else 1)
    longest = _SHEET_PIXELS if kind == ".png" else _MOVING_PIXELS
    if (pictures := clip_frames(data, clip, steps, longest, root)) is None:
        note(missing_videos_text(1, 1, root))
        pictures = token_pictures(clip, steps, longest)
    weights, people = browser.insight().weights(clip), browser.people(clip)
    note(f"DETR found no person in {clip.id}.", show=people is not None and not any(people))
    frames = []
    for step, rgb in zip(steps, pictures, strict=True):
        boxes = [
            (
                np.array([x - w / 2, y - h / 2, x + w / 2, y + h / 2]) * np.tile(rgb.shape[1::-1], 2),
                "",
                class_colour(int(who) - 1),
            )
            for who, _, x, y, w, h in (people[step] if people else ())
        ]
        frames.append(with_boxes(with_trails(rgb, clip, step, weights), boxes))
    fps = float(np.clip((len(frames) - 1) / (np.ptp(clip.seconds) + 1e-9), _SLOWEST_FPS, _FASTEST_FPS))
    if kind == ".mp4":
        with output.writing() as partial:
            encode_video(partial, frames, fps)
    else:
        output.write(encode_picture(kind[1:], [contact_sheet(frames, _COLUMNS)] if kind == ".png" else frames, fps))
    return output.path
