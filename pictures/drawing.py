"""Draws trails, boxes and contact sheets on uint8 RGB frames."""

from collections.abc import Sequence
from colorsys import hls_to_rgb
from functools import cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tats.store import Clip

Colour = tuple[int, int, int]
PALETTE: tuple[Colour, ...] = (
    (255, 196, 0),
    (0, 200, 255),
    (255, 90, 160),
    (110, 230, 90),
    (255, 128, 48),
    (180, 140, 255),
    (0, 230, 200),
    (255, 255, 255),
)
_TRAIL_STEPS = 6
_SUBPIXEL_BITS = 4


def with_trails(rgb: np.ndarray, clip: Clip, step: int, weights: np.ndarray) -> np.ndarray:
    """Points coloured by birth, as opaque as their `weights` [P] in 0 to 1. Hidden ones are rings."""
    xy = ((clip.paths * (rgb.shape[1::-1] / np.array(clip.size)) - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)
    radius, rgb = round(2**_SUBPIXEL_BITS * max(1.6, max(rgb.shape) / 220)), rgb.copy()
    for low, high, opacity in ((-1.0, 0.05, 0.25), (0.05, 0.25, 0.6), (0.25, 1.0, 1.0)):
        layer = rgb.copy()
        for point in np.flatnonzero((weights > low) & (weights <= high) & (clip.stride * clip.birth <= step)):
            colour, visible = PALETTE[clip.birth[point] % len(PALETTE)], clip.path_visible[step, point]
            if visible and low > 0:
                trail = xy[max(step - _TRAIL_STEPS, clip.stride * clip.birth[point]) : step + 1, point]
                cv2.polylines(layer, [trail.copy()], False, colour, 1, cv2.LINE_AA, _SUBPIXEL_BITS)
            cv2.circle(
                layer, xy[step, point].tolist(), radius, colour, -1 if visible else 1, cv2.LINE_AA, _SUBPIXEL_BITS
            )
        rgb = cv2.addWeighted(layer, opacity, rgb, 1 - opacity, 0)
    return rgb


@cache
def _font(pixels: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(pixels)


def with_boxes(rgb: np.ndarray, boxes: Sequence[tuple[Sequence[float] | np.ndarray, str, Colour]]) -> np.ndarray:
    """Each is (corners in the picture's pixels, caption, colour)."""
    image, unit = Image.fromarray(rgb), max(1, round(max(rgb.shape) / 400))
    pen, font = ImageDraw.Draw(image), _font(11 * unit + 1)
    for corners, caption, colour in boxes:
        pen.rectangle(list(np.add(corners, (-1, -1, 1, 1))), outline=(0, 0, 0), width=unit + 3)  # For a pale sky.
        pen.rectangle(list(corners), outline=colour, width=unit + 1)
        if caption := " ".join(caption.split()):
            width, height = pen.textlength(caption, font) + 4 * unit, 14 * unit
            left, top = max(0, min(corners[0], image.width - width)), max(0, corners[1] - height)
            pen.rectangle((left, top, left + width, top + height), fill=colour)
            pen.text((left + 2 * unit, top), caption, fill=(0, 0, 0), font=font)
    return np.asarray(image)


def with_caption(rgb: np.ndarray, caption: str, colour: Colour) -> np.ndarray:
    image, pixels = Image.fromarray(rgb), max(14, rgb.shape[1] // 28)
    pen, font, caption = ImageDraw.Draw(image), _font(pixels), " ".join(caption.split())
    pen.rectangle((0, 0, pen.textlength(caption, font) + pixels, 1.5 * pixels), fill=colour)
    pen.text((pixels / 2, pixels / 8), caption, fill=(0, 0, 0), font=font)
    return np.asarray(image)


def class_colour(number: int) -> Colour:
    """Light, so that black text can be read on it."""
    if number < len(PALETTE) - 1:
        return PALETTE[number]
    red, green, blue = (round(255 * part) for part in hls_to_rgb(number * 0.381966 % 1, 0.8 - number % 2 / 5, 0.6))
    return red, green, blue


def contact_sheet(frames: Sequence[np.ndarray], columns: int) -> np.ndarray:
    cells = [np.pad(rgb, ((1, 1), (1, 1), (0, 0)), constant_values=255) for rgb in frames]
    cells += [np.full_like(cells[0], 255)] * (-len(cells) % columns)
    return np.vstack([np.hstack(cells[start : start + columns]) for start in range(0, len(cells), columns)])
