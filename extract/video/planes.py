"""How a frame's bytes are laid out on their way from a reader to the device."""

from dataclasses import dataclass

Size = tuple[int, int]
"""(width, height)."""


@dataclass(frozen=True)
class Turn:
    """What makes a coded frame upright, in this order."""

    transposed: bool = False
    rows_reversed: bool = False
    columns_reversed: bool = False

    def of(self, size: Size) -> Size:
        return (size[1], size[0]) if self.transposed else size


@dataclass(frozen=True)
class Yuv:
    red: float
    blue: float
    """Their shares of luma."""
    full_range: bool


@dataclass(frozen=True)
class Layout:
    size: Size
    """As coded."""
    yuv: Yuv | None = None
    """Planes of 8-bit Y, U and V at 4:2:0, as most decoders give them; or None for RGB, pixel by pixel."""
    turn: Turn = Turn()

    @property
    def plane_shapes(self) -> list[tuple[int, int]]:
        """(rows, bytes in a row)."""
        width, height = self.size
        return [(height, width), *[(height // 2, -(-width // 2))] * 2] if self.yuv else [(height, 3 * width)]

    @property
    def frame_bytes(self) -> int:
        return sum(rows * row_bytes for rows, row_bytes in self.plane_shapes)
