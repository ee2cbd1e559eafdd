"""A review behind its page: marks on disk, suggestions, questions, frames and exports."""

import shutil
import threading
from contextlib import closing

import numpy as np
import pytest

from benchmarks.accuracy.review import answer, question_gains, until_measured
from clips import save_frames, texture, write
from recordings import FPS, NEW, SHOWN, acted, assert_same_events, write_marked
from tats.errors import TatsError
from tats.extract.moments.pacing import with_times
from tats.extract.video.opening import open_video
from tats.predict import Event, Recognizer
from tats.predict.timeline.context import WEIGHTS
from tats.predict.timeline.describing import Describing
from tats.predict.timeline.moments import Described
from tats.sources import read_source
from tats.viewer.review import seeking
from tats.viewer.review.asking import Asker, Question
from tats.viewer.review.exports import KINDS, events_in, export_events, export_recognizer
from tats.viewer.review.marks import Mark, painted
from tats.viewer.review.session import Review
from tats.viewer.review.suggesting import Findings

TRUE = [event for event in acted(NEW)[1] if event.label != "dart"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    write_marked(folder := tmp_path_factory.mktemp("review"))
    return folder


@pytest.fixture
def opened(home, tmp_path, backbone):
    reviews = []

    def open_review(video="new.mp4", examples=home / "marks.csv", **options):
        reviews.append(Review(home / video, examples, **{"keep": tmp_path / "kept", "backbone": backbone} | options))
        return reviews[-1]

    yield open_review
    for review in reviews:
        review.close()


def mark(review, label, start, end):
    review.edit(review.recordings[0], Mark(review.recordings[0].path, start, end, label))


def suggested(review):
    until_measured(review)
    return review.suggestions_in(review.recordings[0])


def test_a_mark_replaces_what_it_covers_and_joins_the_parts_of_its_event():
    marks = {Mark("v", 0, 10, "a"), Mark("v", 12, 13, "b", part=True), Mark("w", 0, 20, "a")}
    assert painted(marks, Mark("v", 4, 6, "b")) ^ marks == {
        Mark("v", *one) for one in [(0, 10, "a"), (0, 4, "a"), (4, 6, "b"), (6, 10, "a")]
    }
    assert painted(marks, Mark("v", 10, 12, "b")) - marks == {Mark("v", 10, 13, "b")}
    assert painted(marks, Mark("v", 10, 11, "a")) - marks == {Mark("v", 10, 11, "a")}  # Two events in a row.


def test_changes_and_undo_outlive_a_torn_line_and_a_move_and_leave_the_users_file(home, tmp_path, opened):
    project = shutil.copytree(home, tmp_path / "project")
    given = (project / "marks.csv").read_bytes()
    review = opened(project / "shown.mp4", project / "marks.csv", keep=None)
    review.add_class("=dart")
    mark(review, "=dart", 20, 99)
    review.edit(review.recordings[0], old=review.marks[0])
    with pytest.raises(TatsError, match="another tab"):
        review.edit(review.recordings[0], old=Mark(review.marks[0].video, 1, 5, "sway"))
    with pytest.raises(TatsError, match="Another `tats review`"):
        opened(project / "shown.mp4", project / "marks.csv", keep=None)
    review.close()
    with (project / "marks.review/journal.jsonl").open("a") as journal:
        journal.write('{"added": [{"vi')

    project = project.rename(tmp_path / "moved")
    for starts, again in (([1, 7, 10, 16, 20], False), ([7, 10, 16, 20], True)):
        with closing(opened(project / "shown.mp4", project / "marks.csv", keep=None)) as review:
            review.undo(again=again)
            assert [one.start for one in review.marks] == starts and review.classes == ["bounce", "sway", "=dart"]
    last = read_source(review.table).clips[-1]
    assert (last.path, last.label, last.end_seconds) == (str(project / "shown.mp4"), "=dart", 22)
    assert (project / "marks.csv").read_bytes() == given
    shutil.copy(review.table, project / "marks.review/copy.csv")  # Changes that the marks hold already are not doubled.
    with closing(opened(project / "shown.mp4", project / "marks.review/copy.csv", keep=review.folder)) as again:
        assert again.marks == review.marks
    with pytest.raises(TatsError, match="would be replaced"):
        opened(project / "shown.mp4", project / "marks.csv", keep=project)
    (project / "marks.review/journal.jsonl").write_text("junk\n")
    with pytest.raises(TatsError, match="Line 1"):
        opened(project / "shown.mp4", project / "marks.csv", keep=None)


def test_marks_in_another_recording_suggest_and_a_rejection_teaches(opened):
    review = opened()
    assert_same_events([one for one in suggested(review) if one.start < 16], TRUE)
    mark(review, "none", 13, 15)  # The second bounce. The first is like it.
    mark(review, "none", 2, 2.5)
    assert [one.label for one in suggested(review) if one.start < 16] == ["sway"]


def test_marking_and_suggestions_while_a_recording_is_read(opened, home, tmp_path, monkeypatch):
    paused, go_on, measured = threading.Event(), threading.Event(), Describing._measured

    def halting(*arguments):
        for number, part in enumerate(measured(*arguments)):
            if number == 2:
                paused.set()
                go_on.wait(60)
            yield part

    monkeypatch.setattr(Describing, "_measured", halting)
    video = write(
        tmp_path / "fresh.mp4", acted([(None, 1), ("sway", 3), (None, 5), ("sway", 4), (None, 3)], seed=3)[0], FPS
    )
    review = opened(video, tmp_path / "absent.csv", classes="sway")
    assert paused.wait(60)
    mark(review, "sway", 1, 4)
    review.learner.wait()
    (recording,) = review.recordings
    assert (recording.measured_seconds, recording.seconds) == (12, pytest.approx(16))
    assert_same_events(review.suggestions_in(recording), [Event("", "sway", 9, 12)], 0.75)
    with pytest.raises(TatsError, match="not read to its end"):
        export_events(review, "table.csv", recording, suggested=True)
    go_on.set()
    assert suggested(review)[-1].end == pytest.approx(13, abs=0.5)


def test_names_alone_suggest_and_an_unreadable_recording_is_reported(opened, home, tmp_path, backbone, encoders):
    (tmp_path / "junk.mp4").write_bytes(b"junk")
    videos = [write(tmp_path / "short.mp4", acted([("sway", 3)])[0], FPS), tmp_path / "junk.mp4"]
    options = {"classes": "wave,clap", "keep": tmp_path / "kept", "backbone": [backbone, encoders["xclip"]]}
    with closing(Review(videos, **options)) as review:
        until_measured(review)
        assert review.learner.findings[str(videos[0])].classes == review.classes == ["wave", "clap"]
        mark(review, "clap", 0, 1)
        until_measured(review)
        assert review.learner.findings[str(videos[0])].classes == ["clap", "wave"] and not review.learner.problem
        assert "cannot be read" in review.recordings[1].problem


def test_a_question_is_typical_of_what_is_unknown_doubtful_or_rare_and_no_oddity():
    kinds = np.repeat([0, 1, 2, 3], 4 * np.array([40, 30, 1, 15]))  # By moment. The third kind is odd.
    random = np.random.default_rng(0)
    moments = {name: random.normal(size=(4, 8))[kinds].astype(np.float16) for name in [*WEIGHTS, "motion"]}
    recordings = {"v": Described.of(moments, len(kinds) / 4)}

    def asked(marks=(), skipped=(), beliefs=None):
        found = {"v": Findings("ab", np.array(beliefs)[kinds], np.argmax(beliefs, 1)[kinds])} if beliefs else {}
        return kinds[4 * Asker()(recordings, found, marks, skipped).start]

    assert [asked(), asked([Mark("v", 0, 5, "a")]), asked(skipped=[Question("v", 5, 6)])] == [0, 1, 1]
    sure, unsure, rare = [1, 0, 0], [0.6, 0, 0.4], [0, 0.6, 0.4]
    assert [asked(beliefs=[sure, unsure, unsure, sure]), asked(beliefs=[unsure, unsure, unsure, rare])] == [1, 3]


def test_questions_end_when_all_is_checked(opened):
    review = opened("shown.mp4")
    until_measured(review)
    mark(review, "none", 0, 21.5)
    assert (review.question().start, review.question().end) == (21.5, pytest.approx(22))
    mark(review, "none", 21.5, 22)
    assert review.question() is None


def test_the_simulated_user_tells_only_of_what_is_asked(home, backbone):
    truth = [Event(str(home / "shown.mp4"), one.label, one.start, one.end) for one in acted(SHOWN)[1][:4]]
    told = answer(Question(truth[0].video, 4.5, 5.5), truth)
    assert [(one.start, one.end, one.label) for one in told] == [(4.5, 5, "sway"), (5, 5.5, "none")]
    figures = question_gains(truth, 0, 3, backbone=backbone)
    assert figures["seconds"] == 3 and figures["next"] > 40


def test_each_export_tells_checked_from_suggested_and_reads_back(opened, home, tmp_path):
    review = opened()
    mark(review, "sway", 5, 13)
    mark(review, "none", 16, 21)
    until_measured(review)
    (recording,) = review.recordings
    events = events_in(review, recording, suggested=True)
    assert [one.checked for one in events] == [False, True, False]
    for kind in KINDS:
        name, data = export_events(review, kind, recording, suggested=True)
        (tmp_path / name).write_bytes(data)
        clips = sorted(read_source(tmp_path / name, home).clips, key=lambda clip: clip.start_seconds)
        wanted = events[1:2] if kind == "label-studio.json" else events  # Its annotations overrule its predictions.
        assert_same_events([Event("", one.label, one.start_seconds, one.end_seconds) for one in clips], wanted, 0.1)
        signs = {"json.json": b'"checked": false', "label-studio.json": b'"predictions"'}
        sign, checked = signs.get(kind, b"suggested"), export_events(review, kind, recording, suggested=False)[1]
        assert kind.endswith("xlsx") or (sign in data and sign not in checked)

    (tmp_path / "mine.tats").write_bytes(export_recognizer(review)[1])
    recognizer = Recognizer.load(tmp_path / "mine.tats")
    assert_same_events(recognizer.events(home / "new.mp4"), TRUE)
    assert recognizer.label(acted([("sway", 2)])[0], FPS).label == "sway" and recognizer.classes == ["bounce", "sway"]


B_FRAMES = {"g": "12", "bf": "2"}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("turned.mp4", {"options": B_FRAMES, "rotation": 90}),
        ("uneven.mkv", {"options": B_FRAMES, "stamps": [number + 9 * (number > 20) for number in range(50)]}),
        ("stampless.avi", {"options": B_FRAMES}),
        ("old.mpg", {"codec": "mpeg2video", "options": B_FRAMES}),
        ("joined.ts", {"options": B_FRAMES}),
        ("frames", None),
    ],
)
def test_a_jump_gives_the_very_frame_that_reading_in_order_does(tmp_path, monkeypatch, name, options):
    monkeypatch.setattr(seeking, "_PATIENCE_SECONDS", 0)
    frames = [np.roll(texture(0, 48, 64), number, axis=1) for number in range(50)]
    file = write(tmp_path / name, frames, 25, **options) if options else save_frames(tmp_path / name, frames)
    if name == "joined.ts":
        file.write_bytes(2 * file.read_bytes())
    video, seeker = open_video(str(file)), seeking.Seeker(str(file))
    video.expected_seconds()
    ordered = [(seconds, frame.rgb()) for frame, seconds in with_times(video.frames())]
    for number in (-1, 0, 1, 2, 34, 23, 22, -9, 11, 12, 13):
        seconds, rgb = ordered[number]
        picture = next(one for _ in ordered if (one := seeker.picture(seconds + 0.01)).exact)
        assert picture.seconds == pytest.approx(seconds) and np.array_equal(picture.rgb, rgb)
    assert (picture.before, picture.after) == pytest.approx((ordered[12][0], ordered[14][0]))
