"""The review page, and the answers that it asks for. Recordings go by their number."""

import base64
import io
import threading
from collections import Counter
from collections.abc import Sequence
from math import isfinite
from typing import Any

from PIL import Image

from tats.errors import TatsError, VideoError
from tats.extract.moments.pacing import MOMENTS_A_SECOND
from tats.predict.examples import Examples
from tats.runtime.durable import Location
from tats.sources.clips import printable
from tats.viewer.review.asking import Question
from tats.viewer.review.exports import export_events, export_recognizer
from tats.viewer.review.marks import Mark
from tats.viewer.review.recordings import Recording
from tats.viewer.review.session import Review
from tats.viewer.web.page import assemble, asset
from tats.viewer.web.server import NotFound, Request, Routes, Server

_NUMBER = "([0-9]{1,9})"


class _Answers:
    def __init__(self, review: Review) -> None:
        self._review, self._exporting = review, threading.Lock()
        self.get: Routes = {f"state/{_NUMBER}": self.state, f"frame/{_NUMBER}": self.frame}
        self.post: Routes = {
            f"{route.__name__}/{_NUMBER}": route
            for route in (self.edit, self.add_class, self.undo, self.question, self.export)
        }

    def _recording(self, request: Request) -> Recording:
        if int(request.groups[0]) >= len(self._review.recordings):
            raise NotFound
        return self._review.recordings[int(request.groups[0])]

    def _place(self, where: Mark | Question | None) -> dict[str, Any] | None:
        paths = [recording.path for recording in self._review.recordings]
        if where is None or where.video not in paths:
            return None
        number = paths.index(where.video)
        return {
            "recording": number,
            "start": where.start,
            "end": min(where.end, self._review.recordings[number].seconds),
        }

    def state(self, request: Request) -> dict[str, Any] | None:
        """None if there has been no news since the page last heard."""
        review, learner, recording = self._review, self._review.learner, self._recording(request)
        if request.query.get("news") == str(news := learner.news):
            return None
        behind, seconds, found = learner.behind, recording.seconds, learner.findings.get(recording.path)
        counts, (undo, redo) = Counter(mark.label for mark in review.marks), review.steps
        return {
            "news": news,
            "recordings": [{"name": one.name, "finished": one.finished} for one in review.recordings],
            "seconds": seconds,
            "measured": recording.measured_seconds,
            "readingExamples": learner.reading_examples,
            "behind": behind,
            "problems": [printable(text) for text in (learner.problem, recording.problem) if text],
            "classes": [{"name": name, "count": counts[name]} for name in review.classes],
            "marks": [
                {"label": one.label, "start": one.start, "end": min(one.end, seconds), "part": one.part}
                for one in review.marks_in(recording)
            ],
            "suggestions": [
                {"label": one.label, "start": one.start, "end": one.end, "score": one.score}
                for one in review.suggestions_in(recording)
            ],
            "confidence": (100 * found.confidence).round().astype(int).tolist() if found else [],
            "momentsASecond": MOMENTS_A_SECOND,
            "accuracy": learner.accuracy,
            "undo": undo,
            "redo": redo,
            "table": printable(str(review.table)),
        }

    def frame(self, request: Request) -> dict[str, Any]:
        recording, learner = self._recording(request), self._review.learner
        if (before := learner.focus) is not recording:
            learner.focus = recording
            before.rest()
        try:
            picture = recording.seeker.picture(_seconds(request.query["at"]))
        except VideoError as error:
            raise TatsError(f"{recording.name} cannot be shown: {error}.") from error
        Image.fromarray(picture.rgb).save(file := io.BytesIO(), "JPEG", quality=88)
        facts = {name: value for name, value in vars(picture).items() if name != "rgb"}
        return facts | {"jpeg": base64.b64encode(file.getvalue()).decode()}

    def edit(self, request: Request) -> dict[str, Any] | None:
        recording = self._recording(request)
        new, old = (
            one
            and Mark(
                recording.path, _seconds(one["start"]), _seconds(one["end"]), str(one["label"]), bool(one.get("part"))
            )
            for one in (request.body.get("new"), request.body.get("old"))
        )
        self._review.edit(recording, new, old)
        return self.state(request)

    def add_class(self, request: Request) -> dict[str, Any] | None:
        self._review.add_class(str(request.body["name"]))
        return self.state(request)

    def undo(self, request: Request) -> dict[str, Any] | None:
        return self._place(self._review.undo(again=bool(request.body.get("again"))))

    def question(self, request: Request) -> dict[str, Any] | None:
        skipped = [
            Question(self._review.recordings[one["recording"]].path, _seconds(one["start"]), _seconds(one["end"]))
            for one in request.body["skipped"]
        ]
        return self._place(self._review.question(skipped))

    def export(self, request: Request) -> dict[str, str]:
        kind, suggested = request.body["kind"], bool(request.body["suggested"])
        with self._exporting:
            if kind == "recognizer":
                name, data = export_recognizer(self._review)
            else:
                name, data = export_events(self._review, kind, self._recording(request), suggested=suggested)
        return {"name": printable(name), "base64": base64.b64encode(data).decode()}


def _seconds(value: Any) -> float:
    if not isfinite(seconds := float(value)):
        raise TatsError(f"{value} is no time. Give seconds.")
    return seconds


class ReviewServer(Server):
    """Closing it closes the review."""

    def __init__(self, review: Review, port: int) -> None:
        self.review, answers = review, _Answers(review)
        page = assemble(
            asset("review/page/index.html"),
            title="tats review",
            styles=["review/page/review.css"],
            script="review/page/main.js",
        )
        super().__init__(page, answers.get, answers.post, port=port)

    def server_close(self) -> None:
        super().server_close()
        self.review.close()


def review_server(
    recordings: Location | Sequence[Location], examples: Examples | None = None, *, port: int = 0, **options: Any
) -> ReviewServer:
    """Answers at `.url()` once `.serve_forever()` is called. `options` are classes, root, keep, backbone and device."""
    review = Review(recordings, examples, **options)
    try:
        return ReviewServer(review, port)
    except BaseException:
        review.close()
        raise
