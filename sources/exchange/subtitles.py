"""SRT and WebVTT. Each cue's text is a label, and the recording is the video that has the file's name."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from tats.errors import TatsError, some
from tats.runtime.names import tidied
from tats.sources.exchange.marks import Event, Format, Locate, Target, interval
from tats.sources.formats import VIDEO_EXTENSIONS
from tats.sources.records import read_text

_SUGGESTED = " (suggested)"
_JOINER = "\u2060"
"""SRT has no escapes. This unseen letter keeps a label from being taken for styling or for a cue's times."""
_MARKUP = re.compile(r"&lt;|\{|--(?=&gt;|>)")


def _read(file: Path, locate: Locate) -> Iterator[Event]:
    import webvtt

    text = read_text(file)
    try:
        cues = webvtt.from_string(text, format=file.suffix.lower()[1:]).captions
    except webvtt.WebVTTError as error:
        raise TatsError(f"{file} cannot be read as subtitles ({error}). Save it again.") from error
    if len(cues) < text.count("-->"):
        raise TatsError(f"{file} has a cue whose times cannot be read. Check each line with -->.")
    video = _video(file, locate)
    for cue in (cue for cue in cues if cue.text.strip()):
        seconds = interval(cue.start_in_milliseconds / 1e3, cue.end_in_milliseconds / 1e3)
        yield Event(video, tidied(cue.text.replace(_JOINER, "")).removesuffix(_SUGGESTED), *seconds)


def _video(file: Path, locate: Locate) -> str:
    """Players also take talk.en.srt and talk.mp4.srt for talk.mp4."""
    for stem in dict.fromkeys([file.stem, Path(file.stem).stem]):
        if len(found := sorted(filter(os.path.isfile, {locate(stem + end) for end in VIDEO_EXTENSIONS}))) > 1:
            raise TatsError(f"{file} could belong to any of {some(found)}. Move all but one.")
        if found:
            return found[0]
    raise TatsError(f"{file} names no video. Put it beside one called {file.stem}, or name that folder with --root.")


def _write(file: Path, events: Sequence[Event], target: Target) -> None:
    import webvtt

    texts = (webvtt.escape(tidied(event.label) + _SUGGESTED * (event.checked is False)) for event in events)
    if target.suffix == ".srt":
        texts = (_MARKUP.sub(rf"\g<0>{_JOINER}", text) for text in list(texts))
    cues = [webvtt.Caption(event.start, event.end, text) for event, text in zip(events, texts, strict=True)]
    with file.open("w", encoding="utf-8") as text:
        webvtt.WebVTT(captions=cues).write(text, target.suffix[1:])


SUBTITLES = Format((".srt", ".vtt"), _write, _read, one_recording=True)
