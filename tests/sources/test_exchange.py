"""Marks from other programs, and events for them."""

import json

import openpyxl
import pytest

from clips import numbered, write
from tats.errors import TatsError
from tats.sources import read_source
from tats.sources.exchange import FORMATS, Event, claim_event_files

LABELS = ["café, crème", "=SUM(A1)", "'=x", "-1", '"<b>&amp; --> {\\an8}', "走る;", "12"]


@pytest.fixture
def video(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write(tmp_path / "films/día 1%20.mp4", numbered(4), fps=25).relative_to(tmp_path)


def marks(file, root=None):
    return [(one.path, one.label, one.start_seconds or 0, one.end_seconds) for one in read_source(file, root).clips]


@pytest.mark.parametrize(("name", "suffix"), [(name, end) for name, one in FORMATS.items() for end in one.suffixes])
def test_every_format_survives_a_round_trip(video, tmp_path, name, suffix):
    events = [
        Event(str(video), label, n * 610.04, n * 610.04 + 1.2, 0.5, checked=False) for n, label in enumerate(LABELS)
    ]
    files = claim_event_files(f"out/{{name}}{suffix}", name, [str(video)], overwrite=False)
    (file,) = files.write(events, [str(video)])
    found = marks(file, video.parent if name == "subtitles" else None)
    assert [row[:2] for row in found] == [(str(tmp_path / video), label) for label in LABELS]
    assert [row[2:] for row in found] == [pytest.approx((one.start, one.end), abs=1e-3) for one in events]
    if suffix == ".xlsx":
        assert all(cell.data_type != "f" for row in openpyxl.load_workbook(file).active for cell in row)
    if suffix == ".csv":
        assert ",=" not in (tmp_path / file).read_text()
    assert files.write([], [str(video)]) == [file]


def test_boris_times_run_through_its_files_and_include_its_offset(video, tmp_path):
    source = f"player #1:C:\\lab\\first.mp4;C:\\lab\\films\\{video.name}|player #2:side.mp4"
    header = "Observation id\tSource\tTime offset (s)\tMedia duration (s)\tBehavior\tBehavior type\tStart (s)\tStop (s)"
    rows = [
        f"o\t{source}\t5\t60.000;90.000|9.000\t{rest}" for rest in ("sit\tSTATE\t67.500\t70", "peck\tPOINT\t80\t80")
    ]
    (tmp_path / "boris.tsv").write_text("\n".join([header, *rows]))
    assert marks("boris.tsv") == [(str(tmp_path / video), "sit", 2.5, 5), (str(tmp_path / video), "peck", 14.5, 15.5)]


@pytest.mark.parametrize("small", [False, True])
def test_label_studio_counts_frames_from_one_and_renames_uploads(video, tmp_path, small):
    value, data = (
        {"ranges": [{"start": 26, "end": 50}], "timelinelabels": ["wave"]},
        "/data/upload/3/0a1b2c3d-d%C3%ADa%201%2520.mp4",
    )
    annotations = [
        {"result": [{"type": "choices"}, {"type": "timelinelabels", "value": value}]},
        {"was_cancelled": True},
    ]
    task = {"video": data, "videoLabels": [value]} if small else {"data": {"video": data}, "annotations": annotations}
    (tmp_path / "export.json").write_text(json.dumps([task]))
    assert marks("export.json", "films") == [(str(tmp_path / video), "wave", 1, 2)]


def test_elan_has_an_origin_and_tiers_that_are_classes(video, tmp_path):
    from pympi import Eaf

    document = Eaf()
    document.add_linked_file("file:///C:/sound.wav")
    document.add_linked_file((tmp_path / "elsewhere" / video).as_uri(), mimetype="video/mp4", time_origin=500)
    document.add_tier("nod")
    document.add_annotation("nod", 1000, 2000)
    document.to_file(tmp_path / "a.eaf")
    assert marks("a.eaf") == [(str(tmp_path / video), "nod", 1.5, 2.5)]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.eaf", "<a>", "no ELAN file"),
        ("a.eaf", '<!DOCTYPE a [<!ENTITY b "c">]><a/>', "entities"),
        ("a.json", "{", "not JSON"),
        ("a.json", '[{"start": 1}]', "lacks what the format json needs"),
        ("a.json", '[{"video": "a", "label": "b", "start": 2, "end": 1}]', "from 2 to 1 s"),
        ("a.json", "[]", "holds no marks"),
        ("a.srt", "1\n00:00:01,000 --> 00:00:02,000\nwave\n", "names no video"),
        ("a.srt", "1\n00:00:01,000 --> 00:00:02,000\nwave\n\n2\nsoon --> later\nclap\n", "cannot be read"),
    ],
)
def test_a_bad_file_is_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(TatsError, match=message):
        read_source(tmp_path / name)
