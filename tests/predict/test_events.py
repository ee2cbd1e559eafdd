"""Events in long recordings and in live video."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.accuracy.events import event_f1, time_f1
from clips import REPOSITORY, tats, tats_json, write
from recordings import FPS, NEW, acted, assert_same_events, write_marked
from tats.errors import TatsError
from tats.extract.moments.measuring import Measurer
from tats.extract.moments.pacing import Pacer
from tats.extract.video.live import LiveVideo
from tats.extract.video.opening import open_video
from tats.extract.video.pictures import ArrayVideo
from tats.predict import Event, Recognizer, find_events, watch
from tats.predict.timeline import scoring
from tats.predict.timeline.live import LiveDecoder, Stream
from tats.predict.timeline.moments import Described, count, joined, taken


@pytest.fixture(scope="module")
def home(tmp_path_factory, backbone):
    folder = tmp_path_factory.mktemp("recordings")
    write_marked(folder)
    Recognizer.fit(folder / "marks.csv", backbone=backbone).save(folder / "mine.tats")
    write(folder / "new.ts", acted(NEW, seed=7)[0], FPS, options={"tune": "zerolatency", "g": "12"})
    return folder


TRUE = [event for event in acted(NEW)[1] if event.label != "dart"]


def test_short_and_long_events_with_their_totals_and_a_film(home, tmp_path, backbone):
    options = ["--output", tmp_path / "e.json", "--summary", tmp_path / "s.csv", "--render", tmp_path / "{name}.mp4"]
    found = tats_json("events", home / "new.mp4", "--examples", home / "marks.csv", "--backbone", backbone, *options)
    assert_same_events([Event(**one) for one in found], TRUE)
    assert found == json.loads((tmp_path / "e.json").read_text()) and found[1]["nearest"].startswith("shown.mp4#t=")
    _, label, times, total, latency = (tmp_path / "s.csv").read_text().splitlines()[1].split(",")
    assert (label, times) == ("bounce", "2") and [float(total), float(latency)] == pytest.approx([3, 2], abs=0.6)
    film = [frame.rgb() for frame in open_video(str(tmp_path / "new.mp4")).frames()]
    strip = film[0][-3].astype(int)
    assert len(film) == 21 * FPS and strip[200].max() > 200 > 80 > strip[430].max()
    assert np.abs(film[100][1, 1] - strip[200]).max() < 30  # The caption has its event's colour.


def test_changed_marks_extract_nothing_and_one_mark_is_enough(home, tmp_path, backbone, monkeypatch):
    find_events(home / "new.mp4", home / "marks.csv", backbone=backbone)
    monkeypatch.setattr(Measurer, "__call__", lambda *_: pytest.fail("it is cached"))
    (tmp_path / "some.csv").write_text("path,label,start,end\nshown.mp4,sway,1,5\n")  # Its other event is unmarked.
    copy = shutil.copy(home / "new.mp4", tmp_path)
    assert_same_events(find_events(copy, tmp_path / "some.csv", root=home, backbone=backbone).events, TRUE[1:2], 0.75)


def test_clips_as_examples_refuse_stillness_and_other_actions(home, tmp_path, backbone):
    for label in ("sway", "bounce"):
        for seed in (2, 4):
            write(tmp_path / f"clips/{label}/{seed}.mp4", acted([(label, 2)], seed)[0], FPS)
    black = write(tmp_path / "black.mp4", np.zeros((36, 96, 96, 3), np.uint8))
    (tmp_path / "junk.mp4").write_bytes(b"junk")
    found = find_events([home / "new.mp4", tmp_path / "junk.mp4", black], tmp_path / "clips", backbone=backbone)
    assert_same_events(found.events, TRUE)
    assert [one["video"] for one in found.failed] == [str(tmp_path / "junk.mp4")]


def test_the_cache_mends_itself_keeps_its_limit_and_can_be_cleared(home, tmp_path, monkeypatch, backbone):
    monkeypatch.setenv("TATS_CACHE", str(tmp_path / "cache"))
    recognizer, clip = Recognizer.load(home / "mine.tats", backbone=backbone), acted([("sway", 2)])[0]
    first = recognizer.events(write(tmp_path / "a.mp4", clip))
    (file,) = tmp_path.glob("cache/recordings/*")
    file.write_bytes(file.read_bytes()[:200] + bytes(64) + file.read_bytes()[264:])
    assert recognizer.events(tmp_path / "a.mp4") == first and first
    monkeypatch.setenv("TATS_CACHE_GB", f"{1.5e-9 * file.stat().st_size:.9f}")
    recognizer.events(write(tmp_path / "b.mp4", clip[::-1]))
    assert not file.exists() and tats_json("cache", "--clear")["bytes"]["recordings"] > 0
    assert not list(tmp_path.glob("cache/recordings/*"))


def test_outputs_are_refused_before_any_work(home, tmp_path):
    both, marks = [home / "new.mp4", home / "shown.mp4"], home / "marks.csv"
    for options, message in (
        ({"output": marks, "overwrite": True}, "also an input"),
        ({"output": tmp_path / "all.eaf"}, "holds one recording"),
        ({"output": tmp_path / "a.srt", "format": "boris"}, "ends in .csv"),
        ({"render": home / "{name}.mp4", "overwrite": True}, "also an input"),
    ):
        with pytest.raises(TatsError, match=message):
            find_events(both, marks, **options)


@pytest.mark.parametrize("fps", [2, 8, 25, 29.97, 240])
def test_any_frame_rate_gives_four_moments_a_second(fps):
    pacer, frames = Pacer(8, 16), ArrayVideo(np.zeros((round(10 * fps), 8, 8, 3), np.uint8), fps).frames()
    stretches = [*(steps for frame in frames for steps in pacer.push(frame, frame.seconds)), *pacer.finish()]
    seconds = np.concatenate([steps.seconds[1:] for steps in stretches])
    assert len(seconds) == 120 and np.abs(seconds - np.arange(120) / 12).max() <= max(1 / fps, 0.021)


def test_parts_and_live_moments_keep_to_bounded_memory(home, monkeypatch):
    recognizer = Recognizer.load(home / "mine.tats")
    scorer, shown = recognizer.scorer, recognizer.knowledge.excerpts[0].moments
    long = joined([shown, *[taken(shown, slice(44, 60))] * 20, shown])
    parts = [taken(long, slice(first, first + 50)) for first in range(0, count(long), 50)]
    monkeypatch.setattr(scoring, "_PART_MOMENTS", 90)
    in_parts = scorer.whole(replace(Described.of(long, 0), parts=lambda: parts))
    np.testing.assert_allclose(in_parts.states, scorer(long).states, atol=1e-3)
    decoder = LiveDecoder(scorer, "")
    told = [event for first in range(count(long)) for event in decoder.push(taken(long, slice(first, first + 1)))]
    assert_same_events(told + decoder.finish(), scorer.events("", in_parts, np.inf))
    assert max(event.end - event.start for event in told) > 70 and count(decoder._recent[0]) < 40


def test_a_stream_tells_each_event_within_two_seconds(home):
    stream, told, reused = Recognizer.load(home / "mine.tats").stream(FPS), [], np.zeros((96, 96, 3), np.uint8)
    for number, frame in enumerate(acted(NEW, seed=7)[0]):
        reused[:] = frame
        told += [(event, number / FPS - event.end) for event in stream.push(reused)]
    assert not stream.finish() and max(delay for _, delay in told) < 2
    assert_same_events([event for event, _ in told], TRUE)


def test_watching_a_pipe(home):
    command = [sys.executable, REPOSITORY / "cli.py", "watch", "-", "--model", home / "mine.tats", "--json"]
    done = subprocess.run(command, input=(home / "new.ts").read_bytes(), capture_output=True, check=True, timeout=120)
    assert_same_events([Event(**json.loads(line)) for line in done.stdout.splitlines()], TRUE)
    assert b"ropped" not in done.stderr


def test_a_stream_that_stalls_and_returns(home, monkeypatch, capsys):
    monkeypatch.setattr("tats.extract.video.live._STALL_SECONDS", 0.5)
    monkeypatch.setattr("tats.predict.watching._RETRY_SECONDS", 0.05)

    def serve(server):
        with server, server.accept()[0] as stalling:
            stalling.sendall((home / "new.ts").read_bytes())
            with server.accept()[0] as again:
                again.sendall((home / "new.ts").read_bytes())

    server = socket.create_server(("127.0.0.1", 0))
    address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
    threading.Thread(target=serve, args=[server], daemon=True).start()
    told = list(watch(address, home / "mine.tats", wait=1.5, progress=True))
    assert_same_events(told, [*TRUE, *(replace(one, start=one.start + 21, end=one.end + 21) for one in TRUE)], 0.75)
    assert "is back" in capsys.readouterr().err


def test_frames_are_dropped_when_it_falls_behind_and_times_stay_true(home, tmp_path, monkeypatch, capsys):
    clock, take = time.monotonic, Stream.take
    monkeypatch.setattr("tats.predict.watching.monotonic", lambda: 1000 * clock())  # Frames now come late.
    monkeypatch.setattr(Stream, "take", lambda *given: (time.sleep(0.05), take(*given))[1])
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[(home / "new.ts").read_bytes()]).start()
    seen = []
    monkeypatch.setattr(LiveDecoder, "push", lambda self, moments: seen.append(count(moments)) or [])
    list(watch(tmp_path / "pipe", home / "mine.tats", progress=True))
    assert len(seen) < 60 and sum(seen) == 84 and "Falling behind" in capsys.readouterr().err


def test_an_address_keeps_its_password_and_names_a_known_protocol(home):
    assert LiveVideo.named("rtsp://anna:s@cret@camera/one?key=1").name == "rtsp://camera/one"
    assert "does not exist" in tats("watch", "concat:a|b", "--model", home / "mine.tats", code=1).stderr


def test_the_measures_of_events():
    truth = [Event("a", "x", 0, 10), Event("a", "other", 10, 12), Event("a", "y", 12, 20)]
    found = [Event("a", "x", 0, 5), Event("a", "x", 5, 10), Event("a", "y", 10, 12), Event("b", "y", 12, 20)]
    assert (time_f1(found, truth), event_f1(found, truth)) == (50, 40)
