"""Frames as they come: from a camera, a pipe, or a stream at an address that the user names."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import av

from tats.errors import TatsError, VideoError
from tats.extract.video.clock import Clock
from tats.extract.video.coded_frame import CodedFrame, Look, pixel_aspect
from tats.extract.video.frame import Frame
from tats.sources.clips import printable
from tats.sources.formats import picture_streams

_WEB, _CAMERA = "http,https,tcp,tls,crypto", "rtsp,rtsps,rtp,udp,tcp,tls"
# What a stream may go on to open. None may reach a file.
_PROTOCOLS = {
    "http": _WEB,
    "https": _WEB,
    "rtsp": _CAMERA,
    "rtsps": _CAMERA,
    "rtmp": "rtmp,tcp",
    "tcp": "tcp",
    "udp": "udp",
}
_STALL_SECONDS = 5


@dataclass(frozen=True)
class LiveVideo:
    name: str
    """Without the password or the query that an address may hold."""
    address: str
    protocols: str = ""
    format: str | None = None
    returns: bool = True
    """Whether it is worth opening again once it has stopped."""

    @classmethod
    def named(cls, source: str) -> "LiveVideo | None":
        """None for a recording on disk."""
        if source == "-":
            return cls("pipe", "pipe:0", "pipe", returns=False)
        if os.path.isfile(source) or os.path.isdir(source):
            return None
        if source.isdecimal() or source.startswith("/dev/video"):
            if sys.platform == "darwin":
                return cls(f"camera {source}", source, format="avfoundation")
            if not os.path.exists(device := f"/dev/video{source}" if source.isdecimal() else source):
                raise TatsError(f"There is no camera at {device}. Connect one, or name another number.")
            return cls(device, device, format="v4l2")
        if os.path.exists(source):
            return cls(printable(source), f"file:{source}", "file", returns=False)
        name = printable(re.sub(r"(?<=://).*@|[?#].*", "", source))
        if protocols := _PROTOCOLS.get(source.partition("://")[0].lower() if "://" in source else ""):
            return cls(name, source, protocols)
        raise TatsError(
            f"{name} does not exist. Name a camera's number, a file, - for a pipe, or an address that starts with "
            f"{', '.join(_PROTOCOLS)}."
        )

    def frames(self) -> Iterator[Frame]:
        """One connection's, timed from its first. Raises VideoError, or Finished if the video has an end."""
        options = {"analyzeduration": "500000"} | ({"protocol_whitelist": self.protocols} if self.protocols else {})
        options |= {"framerate": "30"} if self.format == "avfoundation" else {}
        timeout = _STALL_SECONDS if self.returns else None
        try:
            with av.open(self.address, format=self.format, container_options=options, timeout=timeout) as container:
                if not (streams := [one for one in picture_streams(container) if one.cctx]):
                    raise VideoError("it has no video stream that can be decoded")
                stream, first, count = streams[0], None, 0
                clock, look = Clock(stream), Look(pixel_aspect(stream))
                for packet in clock.mended(container.demux(stream)):
                    with suppress(av.InvalidDataError):  # As when joining between key frames.
                        for frame in stream.decode(packet):
                            seconds, count = clock.seconds(frame.pts, count), count + 1
                            first = seconds if first is None else first
                            yield CodedFrame(frame, seconds - first, look)
                if not self.returns or (container.duration and self.protocols == _WEB):
                    raise Finished
        except av.FFmpegError as error:
            stalled = isinstance(error, av.ExitError)
            raise VideoError(f"it sent nothing for {_STALL_SECONDS} s" if stalled else str(error.strerror)) from None


class Finished(Exception):
    """The video is over, and will not return."""
