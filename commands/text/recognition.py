"""The recogniser's results as text for a terminal."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tats.commands.text.lines import command, table, written
from tats.errors import some
from tats.runtime.progress import plain, size_text

if TYPE_CHECKING:
    from tats.predict import Event, Events, Prediction
    from tats.predict.clips.quality import Quality
    from tats.predict.labelling import Fit

_MOST_SHOWN, _MOST_EVENTS = 5, 40


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds, 2), 60)
    return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{rest:05.2f}".removeprefix("0:")


def _nearest(result: Prediction) -> list[str]:
    if not result.nearest:
        return []
    interval = "" if result.nearest_end is None else f" {result.nearest_start:g}-{result.nearest_end:g} s"
    return [f"{result.match:.2f}", "/".join(Path(result.nearest).parts[-2:]) + interval]


def predictions(results: Sequence[Prediction]) -> str:
    timeline = any(result.end is not None for result in results)
    compared = any(result.nearest for result in results)
    rows = [["video", *["seconds"] * timeline, "label", "scores", *["match", "nearest example"] * compared]]
    for result in results:
        if result.scores:
            window = [f"{result.start:.2f}-{result.end:.2f}"] if timeline else []
            scores = [*result.scores.items(), *([] if result.none is None else [("(none)", result.none)])]
            best = ", ".join(f"{label} {score:.2f}" for label, score in sorted(scores, key=lambda one: -one[1])[:3])
            rows.append([result.video, *window, result.label or "(none of these)", best, *_nearest(result)])
    errors = [plain(f"{result.video} cannot be labelled: {result.error}") for result in results if result.error]
    thresholds = [_threshold(result.threshold) for result in results if result.threshold is not None]
    return "\n".join([*(table(rows, indent="") if rows[1:] else []), *thresholds[:1], *dict.fromkeys(errors)])


def _threshold(match: float) -> str:
    return f'"None of these" is a match below {match:.2f}.'


def fit(result: Fit) -> str:
    named = [plain(f"By name alone, and so untested: {some(result.only_named, 20)}.")] if result.only_named else []
    return "\n".join(
        [
            *(_quality(result.quality) if result.quality.classes else []),
            *named,
            plain(f"Wrote {result.output} ({size_text(result.size_bytes)})."),
            plain(f"Next: {command('events', 'RECORDING', '--model', result.output)}"),
        ]
    )


def _quality(quality: Quality) -> list[str]:
    lines = ["The accuracy is unknown: no class is shown in two recordings."]
    if quality.interval:
        lines = [
            f"Accuracy with each {quality.held_out} left out in turn: {quality.accuracy:.0f}% of {quality.tested} "
            "examples (95% interval {:.0f} to {:.0f}%).".format(*quality.interval),
            *["All are of one recording, so expect less on others."] * (quality.held_out == "mark"),
        ]
    if quality.moment_accuracy is not None:
        lines.append(f"Of the single moments that events are made of: {quality.moment_accuracy:.0f}%.")
    rows = [
        (name, one.examples, one.recordings, "untested" if one.accuracy is None else f"{one.accuracy:.0f}%")
        for name, one in quality.classes.items()
    ]
    lines += table([("class", "examples", "recordings", "right"), *rows])
    if quality.confusions:
        mixed = (f"{label} for {guess} ({times})" for label, guess, times in quality.confusions)
        lines.append(plain(f"Taken for another: {some(mixed, _MOST_SHOWN)}."))
    if quality.doubtful:
        doubts = [
            (one.example, one.label, f"looks like {one.looks_like}" if one.looks_like else "is unlike all the others")
            for one in quality.doubtful
        ]
        lines += [f"Check these labels ({len(doubts)} in all):", *table(doubts[:_MOST_SHOWN])]
    if quality.needs_more:
        lines.append(plain(f"Add examples, from other recordings if you can, of: {some(quality.needs_more)}."))
    return [*lines, _threshold(quality.threshold or 0)]


def events(found: Events) -> str:
    rows = [(one.video, clock(one.start), clock(one.end), one.label, f"{one.score:.2f}") for one in found.events]
    if found.written and len(rows) > _MOST_EVENTS:
        lines = [f"{len(rows)} events."]
    else:
        lines = table([("video", "start", "end", "label", "score"), *rows], indent="") if rows else ["No events."]
    totals = [
        (
            one.video,
            one.label,
            one.count,
            clock(one.total_seconds),
            "-" if one.latency_seconds is None else clock(one.latency_seconds),
        )
        for one in found.totals
    ]
    lines += ["", *table([("video", "label", "count", "total", "latency"), *totals], indent="")] if rows else []
    if found.threshold is not None:
        lines.append(
            f'The rest is "none of these": more like unmarked time, or further from the marks than {found.threshold}, '
            "which is about as far as they are from each other."
        )
    return "\n".join([*lines, *([written(vars(found))] if found.written else [])]) if found.totals else ""


def live_event(event: Event) -> str:
    return plain(f"{clock(event.start)}  {clock(event.end)}  {event.label}  {event.score:.2f}")


def cache(facts: Mapping[str, Any]) -> str:
    rows = [(kind, size_text(size)) for kind, size in facts["bytes"].items()]
    last = "Deleted." if facts["cleared"] else "`tats cache --clear` deletes them all."
    limit = f"Recordings are kept within {size_text(facts['most_recording_bytes'])}; TATS_CACHE_GB changes that."
    return "\n".join([plain(facts["folder"]), *table(rows), f"{limit} {last}"])
