"""Folders and lists, as people really have them."""

import pytest

from tats.errors import TatsError
from tats.sources import read_source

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
        (CLEAN + "3.mp4,Run,val,,\n", "line 4: the label 'Run' is 'run' on line 3"),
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
