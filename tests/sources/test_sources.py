"""Folders and lists, as people really have them."""

import datetime
import shutil

import openpyxl
import pytest

from tats.errors import TatsError
from tats.extract import extract
from tats.predict import predict
from tats.sources import read_source
from tats.store import open_store

CLEAN = "path,label,split,start,end\na b/1.mp4,café,train,1.5,75\n2.mp4,run,val,,\n"


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "list.csv").write_bytes(text.encode(encoding))
    return read_source(tmp_path / "list.csv").clips


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return [(clip.id, clip.label, clip.split) for clip in read_source(folder).clips]


def test_a_clean_list(tmp_path):
    first, second = read(tmp_path, CLEAN)
    assert (first.id, first.path, first.label) == ("a b/1.mp4#t=1.5,75", str(tmp_path / "a b/1.mp4"), "café")
    assert (second.id, second.split, second.start_seconds, second.end_seconds) == ("2.mp4", "val", None, None)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace("1.5", "1,5"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "My clips, March\n\n" + CLEAN + ",,,,\n\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("path,label,split,start,end", "File,Class,SPLIT,Start (s),End time"),
        CLEAN.replace("train", "Training").replace("val", "VALIDATION"),
        CLEAN.replace("75", "1:15").replace("1.5", "0:00:01.5"),
        CLEAN.replace("a b/", ".\\a b\\"),
        CLEAN + CLEAN,
        f"```csv\n{CLEAN}```\n",
    ],
)
def test_lists_as_spreadsheets_save_them_read_as_the_clean_one(tmp_path, text):
    assert read(tmp_path, text) == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.mp4,walk\n", "no header row with path"),
        ("path,label\n", "lists no clips"),
        (CLEAN + "2.mp4,run,test,,\n", "line 4: 2.mp4 is also on line 3"),
        (CLEAN.replace("val", "tset"), "line 3: the split is 'tset'"),
        (CLEAN.replace("75", "1"), "line 2: the end"),
        (CLEAN.replace("75", "nan"), "line 2: the end is 'nan'"),
        (CLEAN.replace("75", '"1,250"'), "could be 1250 or 1.250"),
        (CLEAN.replace("1.5", "1,5"), "line 2: 6 values under 5 columns"),
        (CLEAN.replace("label", "labels"), "'labels' would be ignored"),
        (CLEAN.replace("2.mp4", ""), "line 3: the path is empty"),
        (CLEAN.replace("café", '"café'), "quotes"),
    ],
)
def test_a_faulty_list_gets_a_message_that_names_the_cause(tmp_path, text, message):
    with pytest.raises(TatsError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings_are_refused_by_name(tmp_path, encoding):
    with pytest.raises(TatsError, match="CSV UTF-8"):
        read(tmp_path, CLEAN, encoding)


def test_a_url_in_a_list_is_only_a_file_name(tmp_path):
    assert read(tmp_path, "path\nconcat:a.mp4\n")[0].path == str(tmp_path / "concat:a.mp4")


def test_class_folders_with_frame_folders_and_strays(tmp_path):
    names = [
        "a/1.MP4",
        "a/1.jpg",
        "a/2.jpg",
        "b/x/1.mp4",
        "b/f/01.png",
        "b/f/02.png",
        "b/.git/1.mp4",
        "__MACOSX/a/1.mp4",
    ]
    (tmp_path / "b").mkdir()
    (tmp_path / "b/loop").symlink_to(tmp_path)
    assert touch(tmp_path, *names) == [("a/1.MP4", "a", None), ("b/f", "b", None), ("b/x/1.mp4", "b", None)]


def test_split_folders_above_class_folders(tmp_path):
    expected = [("Test/b/1.avi", "b", "test"), ("train/a/1.avi", "a", "train")]
    assert touch(tmp_path, "train/a/1.avi", "Test/b/1.avi") == expected


def test_a_flat_folder_has_no_labels(tmp_path):
    assert touch(tmp_path, "1.webm") == [("1.webm", None, None)]


def test_an_empty_or_mistyped_source_is_explained(tmp_path):
    with pytest.raises(TatsError, match="No videos in"):
        read_source(tmp_path)
    with pytest.raises(TatsError, match="Did you mean 'ssv2_full'"):
        read_source("ssv2-full")


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("start_sec,end_sec", "1.5,75"),
        ("time_start,time_end", "1.5,75"),
        ("Start [s],End [s]", "1.5 s,75s"),
        ("startTime,stopTime", "1.5,75"),
        ("onset,offset", "1.5,75"),
        ("From,To", "0:01.5,1:15"),
        ("start,duration", "1.5,73.5"),
        ("start_ms,end_ms", "1500,75000"),
        ("Start (min),End (min)", "0.025,1.25"),
        ("Begin Time - hh:mm:ss.ms,End Time - hh:mm:ss.ms", "00:00:01.500,00:01:15.000"),
        ("start_timestamp,stop_timestamp,start_frame,stop_frame,duration", "1.5,75,45,2250,600"),
    ],
)
def test_times_under_other_names_and_units(tmp_path, header, cells):
    assert read(tmp_path, f"path,{header}\na.mp4,{cells}\n")[0].id == "a.mp4#t=1.5,75"


@pytest.mark.parametrize(
    "header",
    ["start_frame,end_frame", "start,endFrame", "first frame,last frame", "t0,t1", "time,x", "offset,x", "in,out"],
)
def test_a_time_that_is_not_understood_stops_the_command(tmp_path, header):
    with pytest.raises(TatsError, match=r"looks like a time|a start or an end"):
        read(tmp_path, f"path,{header}\na.mp4,10,20\n")


def test_facts_about_a_whole_video_are_no_window(tmp_path):
    assert read(tmp_path, "path,duration,num_frames,fps,time of day\na.mp4,3,90,30000/1001,noon\n")[0].id == "a.mp4"


@pytest.mark.parametrize("total", ["Total,,,1.5,75", ",,TOTAL:,,76.5", "Total (2 clips)", "Sum,2,,,1:15"])
def test_a_row_of_totals_is_no_clip(tmp_path, total):
    assert read(tmp_path, CLEAN + total) == read(tmp_path, CLEAN)


def test_three_decimals_after_a_comma_are_read_where_the_file_leaves_no_doubt(tmp_path):
    assert read(tmp_path, "path;start;end\na.mp4;1,250;2,5\n")[0].id == "a.mp4#t=1.25,2.5"
    assert read(tmp_path, "path;start;end\na.mp4;1.000,5;1 250\n")[0].id == "a.mp4#t=1000.5,1250"
    for cells in ("0.5;1,250", "0,5;1.250"):
        with pytest.raises(TatsError, match=r"could be 1250 or 1\.250"):
            read(tmp_path, f"path;start;end\na.mp4;{cells}\n")


def workbook(tmp_path, *sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "list.XLSX")
    return read_source(tmp_path / "list.XLSX").clips


def test_a_workbook_reads_as_the_clean_list(tmp_path):
    header = ["Path", "Label", "Split", "Start", "End"]
    rows = [
        ["My clips"],
        [],
        header,
        ["a b/1.mp4", "café", "train", 1.5, datetime.time(0, 1, 15)],
        ["2.mp4", "run", "val"],
    ]
    assert workbook(tmp_path, [["Notes"]], rows) == read(tmp_path, CLEAN)
    with pytest.raises(TatsError, match="on several sheets"):
        workbook(tmp_path, rows, rows)
    with pytest.raises(TatsError, match=r"line 2: the end is .* a formula with no result"):
        workbook(tmp_path, [header, ["a.mp4", "a", "val", 1, "=D2+1"]])
    (tmp_path / "list.XLSX").write_text(CLEAN)
    with pytest.raises(TatsError, match="no workbook"):
        read_source(tmp_path / "list.XLSX")


def test_a_table_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "list.csv").open("w") as file:
        file.truncate(10**9 + 1)
    with pytest.raises(TatsError, match=r"the limit is 1\.0 GB"):
        read_source(tmp_path / "list.csv")


def test_spellings_of_a_class_are_one_class(tmp_path):
    names = ["wave", "Wave", "wave ", "caf\u00e9", "cafe\u0301"]
    assert {label for _, label, _ in touch(tmp_path, *(f"{name}/{n}.mp4" for n, name in enumerate(names)))} == {
        "wave",
        "café",
    }
    clips = read(tmp_path, "path,label\n" + "".join(f"{n}.mp4,{name}\n" for n, name in enumerate(names)))
    assert [clip.label for clip in clips] == ["wave"] * 3 + ["café"] * 2


def test_spellings_from_two_sources_are_one_class_in_a_store(few, own_store, backbone):
    shutil.rmtree(few / "right")
    (few / "left").rename(few / "Left")
    extract(few, own_store, backbone=backbone)
    store = open_store(own_store)
    assert store.labels.count("left") == 6 and store["UP/0.mp4"].id == "up/0.mp4"


def test_a_path_is_found_as_another_system_writes_it(tmp_path):
    ((on_disk, _, _),) = touch(tmp_path, "Cafe\u0301/Clip.MP4")
    assert read(tmp_path, "path\n.\\caf\u00e9\\clip.mp4\n")[0].path == str(tmp_path / on_disk)


@pytest.mark.parametrize("stray", ["preview.mp4", "extra/1.mp4"])
def test_a_stray_beside_split_folders_makes_no_class_of_them(tmp_path, stray):
    found = touch(tmp_path, "train/a/1.avi", "test/b/1.avi", stray)
    assert set(found) == {(stray, None, None), ("test/b/1.avi", "b", "test"), ("train/a/1.avi", "a", "train")}
    assert stray in read_source(tmp_path).notes[0]


def test_a_class_may_be_called_train(tmp_path):
    assert [label for _, label, _ in touch(tmp_path, "car/day1/1.avi", "train/day1/1.avi")] == ["car", "train"]


@pytest.mark.parametrize("kind", ["broken link", "unknown file"])
def test_predict_refuses_to_go_without_a_class(few, kind):
    if kind == "broken link":
        (few / "up").symlink_to(few / "unplugged")
    else:
        touch(few, "up/1.braw")
    with pytest.raises(TatsError, match="up would be a class"):
        predict(few / "left/0.mp4", few)
    assert "up" in " ".join(read_source(few).notes)
