"""A stream's packets on one unbroken clock, as a player runs it."""

from collections.abc import Iterable, Iterator
from fractions import Fraction

import av

from tats.sources.formats import ASSUMED_FPS

# FFmpeg's thresholds for formats whose clock may break. In the others a leap ahead is a pause, and is meant.
_BACK_SECONDS, _AHEAD_SECONDS = 0.1, 10
_BACK_ELSEWHERE_SECONDS = 1


class Clock:
    """Joined files and restarted cameras set the time back, or far ahead. What follows a break follows at once."""

    def __init__(self, stream: av.VideoStream) -> None:
        self._tick = stream.time_base or Fraction(1)
        self.step_seconds = 1 / float(stream.guessed_rate or ASSUMED_FPS)
        self.may_break = av.format.Flags.ts_discont in av.format.Flags(stream.container.format.flags)
        self._back_ticks = round((_BACK_SECONDS if self.may_break else _BACK_ELSEWHERE_SECONDS) / self._tick)
        self._ahead_ticks = round(_AHEAD_SECONDS / self._tick) if self.may_break else float("inf")
        self.breaks = 0

    def seconds(self, stamp: int | None, number: int) -> float:
        """Of the `number`-th frame, which in a bare stream has no stamp."""
        return number * self.step_seconds if stamp is None else stamp * self._tick.numerator / self._tick.denominator

    def mended(self, packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
        step_ticks, offset = round(self.step_seconds / self._tick), 0
        last: int | None = None
        shown_until = length = 0
        for packet in packets:
            if packet.dts is not None and not packet.is_discard:
                shown = packet.dts if packet.pts is None else packet.pts
                if last is not None and not -self._back_ticks <= packet.dts - last <= self._ahead_ticks + length:
                    offset, self.breaks = shown_until - shown, self.breaks + 1
                length = packet.duration or step_ticks
                shown_until = max(shown + offset + length, shown if last is None else shown_until)
                last = packet.dts
            if offset:
                packet.pts, packet.dts = (None if one is None else one + offset for one in (packet.pts, packet.dts))
            yield packet
