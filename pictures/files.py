"""Encodes pictures and videos."""

import base64
import io
from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

from tats.runtime.durable import replacing
from tats.sources.formats import ASSUMED_FPS


def encode_video(file: Path, frames: Iterable[np.ndarray], fps: float) -> None:
    """H.264 in MP4, from uint8 RGB."""
    with av.open(f"file:{file}", "w", format="mp4") as container:
        rate = Fraction(fps).limit_denominator(1001)
        stream = container.add_stream("libx264", rate=rate, options={"crf": "18", "preset": "veryfast"})
        for number, rgb in enumerate(frames):
            if number == 0:
                stream.cctx.height, stream.cctx.width = (side + side % 2 for side in rgb.shape[:2])  # As H.264 needs.
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
        container.mux(stream.encode())


def mean_rate(seconds: np.ndarray) -> float:
    """Frames a second, from every frame's time."""
    return float((len(seconds) - 1) / seconds[-1]) if seconds[-1] else ASSUMED_FPS


def add_video(path: Path, frames: Iterable[np.ndarray], fps: float) -> None:
    """For generated data: leaves a file that is already there."""
    if not path.exists():
        with replacing(path) as partial:
            encode_video(partial, frames, fps)


def encode_picture(kind: str, frames: Sequence[np.ndarray], fps: float = 1) -> bytes:
    """A png of one frame, or a looping gif of several."""
    pictures = [Image.fromarray(rgb) for rgb in frames]
    if len(pictures) > 1:  # Pillow's own choice of a gif's colours takes seconds for a grainy frame.
        pictures = [picture.quantize(method=Image.Quantize.FASTOCTREE) for picture in pictures]
    first, *rest = pictures
    data = io.BytesIO()
    moving = {"append_images": rest, "save_all": True, "duration": 1000 / fps, "loop": 0} if rest else {}
    first.save(data, kind, **moving)
    return data.getvalue()


def jpeg_address(rgb: np.ndarray) -> str:
    """A data URL, so that a page needs no other file."""
    data = io.BytesIO()
    Image.fromarray(rgb).save(data, "JPEG", quality=78)
    return f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}"
