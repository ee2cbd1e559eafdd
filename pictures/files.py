"""Writes pictures and videos. A file appears only when it is whole."""

import base64
import io
from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

from tats.store.files import write_durably


def write_video(path: Path, frames: Iterable[np.ndarray], fps: float) -> None:
    """H.264 in MP4, from uint8 RGB."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}")
    try:
        with av.open(f"file:{partial}", "w", format="mp4") as container:
            rate = Fraction(fps).limit_denominator(1001)
            stream = container.add_stream("libx264", rate=rate, options={"crf": "18", "preset": "veryfast"})
            for number, rgb in enumerate(frames):
                if number == 0:
                    stream.height, stream.width = (side + side % 2 for side in rgb.shape[:2])  # As H.264 needs.
                container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
            container.mux(stream.encode())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_picture(path: Path, frames: Sequence[np.ndarray], fps: float = 1) -> None:
    """A PNG of one frame, or a looping GIF of several."""
    first, *rest = (Image.fromarray(rgb) for rgb in frames)
    data = io.BytesIO()
    first.save(
        data,
        path.suffix[1:],
        **({"append_images": rest, "save_all": True, "duration": 1000 / fps, "loop": 0} if rest else {}),
    )
    write_durably(path, data.getvalue())


def jpeg_address(rgb: np.ndarray) -> str:
    """A data URL, so that a page needs no other file."""
    data = io.BytesIO()
    Image.fromarray(rgb).save(data, "JPEG", quality=78)
    return f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}"
