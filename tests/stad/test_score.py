"""Detection scores by the ACT protocol."""

import os
import pickle
import tracemalloc

import numpy as np
import pytest

from clips import SHARED, needs_shared, tats, tats_json
from tats.errors import TatsError
from tats.stad import score
from tats.stad.annotations.pickles import load_pickle
from tats.stad.annotations.truth import read_truth
from tats.stad.metrics.scoring import score_tubes
from tats.stad.tubes.tube import Tube, box_iou, tube_iou

TRUTH = "video,frame,label,x1,y1,x2,y2\n0902,1,a,0,0,9,9\n"
HEADER = "video,frame,label,tube,score,x1,y1,x2,y2\n"


@pytest.fixture
def scored(tmp_path):
    def run(rows, truth=TRUTH):
        (tmp_path / "found.csv").write_text(HEADER + rows)
        (tmp_path / "truth.csv").write_text(truth)
        return score(tmp_path / "found.csv", tmp_path / "truth.csv")

    return run


@needs_shared
def test_the_reference_case_gives_the_values_of_mocs_evaluator():
    arguments = ["stad", "score", SHARED / "jhmdb/scoring_case.csv", "--truth", SHARED / "jhmdb/JHMDB-GT.pkl"]
    got = tats_json(*arguments, "--split", 1)
    expected = {
        "frame_map@0.5": 16.793,
        "frame_map@0.75": 13.466,
        "video_map@0.2": 17.729,
        "video_map@0.5": 17.135,
        "video_map@0.75": 11.840,
        "video_map@0.5:0.95": 10.224,
    }
    assert {key: got[key] for key in expected} == pytest.approx(expected, abs=0.002)
    assert got["videos"] == 268 and "16.8" in tats(*arguments).stdout


@needs_shared
@pytest.mark.parametrize(
    ("file", "tubes", "videos"), [("jhmdb/JHMDB-GT.pkl", 928, 268), ("ucf101_24/pyannot.pkl", 4458, 910)]
)
def test_ground_truth_scores_100_against_itself(file, tubes, videos):
    truth = read_truth(SHARED / file)
    assert (len(truth.tubes), len(truth.test_videos)) == (tubes, videos)
    boxes = np.concatenate([tube.boxes for tube in truth.tubes])
    assert (boxes[:, 2:] >= boxes[:, :2]).all() and boxes.min() == 0 and boxes.max(axis=0)[2:].tolist() == [319, 239]
    assert list(score_tubes(truth.tubes, truth).means.values()) == pytest.approx([100] * 6)


def test_overlaps_include_both_corners_and_both_end_frames():
    square, shifted = np.array([0, 0, 9, 9]), np.array([5, 0, 14, 9])
    assert box_iou(square, shifted) == pytest.approx(1 / 3) and box_iou(square, np.array([0, 0, 4, 9])) == 0.5
    early = Tube("v", "a", np.arange(1, 11), np.tile(square, (10, 1)))
    late_with_gaps = Tube("v", "a", np.array([6, 15]), np.tile(shifted, (2, 1)))
    assert tube_iou(early, late_with_gaps) == pytest.approx(1 / 9)


def test_a_duplicate_between_two_hits_is_a_false_positive(scored):
    rows = "0902,1,a,0,0.9,0,0,9,9\n0902,1,a,1,0.8,0,0,9,9\n0902,2,a,2,0.7,0,0,4,9\n"
    assert scored(rows, TRUTH + "0902,2,a,0,0,9,9\n").means["frame_map@0.5"] == pytest.approx(79.1667, abs=1e-3)


def test_a_confident_box_on_an_empty_frame_counts_against(scored):
    assert scored("0902.avi,1,A,0,0.5,0,0,9,9\n0902,7,a,1,0.9,0,0,9,9\n").means["frame_map@0.5"] == 25


def test_an_undetected_class_scores_zero_and_stays_in_the_mean(scored):
    result = scored("0902,1,a,0,1,0,0,9,9\n", TRUTH + "other,1,b,0,0,9,9\n")
    assert (result.means["video_map@0.5"], result.videos_without_detections) == (50, 1)


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_a_class_with_no_test_tube_is_left_out_and_named(tmp_path, protocol):
    tube = np.array([[1, 0, 0, 9, 9]], np.float32)
    data = {"labels": ["a", "b"], "test_videos": [["v"]], "gttubes": {"v": {0: [tube]}, "w": {np.int64(1): [tube]}}}
    (tmp_path / "truth.pkl").write_bytes(pickle.dumps(data, protocol))
    (tmp_path / "found.csv").write_text(HEADER + "v,1,a,0,1,0,0,9,9\nv,1,b,1,1,0,0,9,9\nw,1,b,0,1,0,0,9,9\n")
    result = score(tmp_path / "found.csv", tmp_path / "truth.pkl")
    assert (result.means["frame_map@0.5"], result.classes_without_truth, result.tubes_outside_split) == (100, ["b"], 1)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("902,1,a,0,1,0,0,9,9", "Did you mean '0902'"),
        ("0902,1,0,0,1,0,0,9,9", "the label '0'"),
        ("0902,0,a,0,1,0,0,9,9", "line 2: the frame is 0"),
        ("0902,1,a,0,nan,0,0,9,9", "line 2: the score is 'nan'"),
        ("0902,1,a,0,1,9,0,0,9", "line 2: x2 or y2 is less"),
        ("0902,1,a,0,1,0.1,0.1,0.9,0.9", "look like fractions"),
        ("0902,1,a,0,1,0,0,9,9\n0902,1,a,0,1,0,0,8,8", "line 3: line 2 has the same tube and frame"),
    ],
)
def test_mistakes_that_would_only_lower_the_score_are_errors(scored, row, message):
    with pytest.raises(TatsError, match=message):
        scored(row)


def test_a_pickle_runs_no_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for content in (MakesAFolder(), np.array([{}], object)):
        (tmp_path / "a.pkl").write_bytes(pickle.dumps(content))
        with pytest.raises(TatsError, match="cannot be loaded"):
            load_pickle(tmp_path / "a.pkl")
    assert not (tmp_path / "made").exists()


def test_a_split_column_holds_videos_out(scored):
    truth = "video,frame,label,x1,y1,x2,y2,Split\n0902,1,a,0,0,9,9,Test\nother.mp4,1,a,0,0,9,9,train\n"
    assert scored("0902,1,a,0,1,0,0,9,9\n", truth).means["frame_map@0.5"] == 100
    with pytest.raises(TatsError, match="another split"):
        scored("0902,1,a,0,1,0,0,9,9\n", f"{truth}other,2,a,0,0,9,9,test\n")


def walking(frames, scored=False, shift=0):
    """A box that zigzags, so that interpolating between key frames misses it."""
    places = ((frame, shift + 10 * (frame % 5)) for frame in frames)
    return "".join(f"0902,{frame},a,{f'{shift},0.9,' * scored}{x},0,{x + 9},9\n" for frame, x in places)


@pytest.mark.parametrize("detected", [range(9, 45), range(11, 45, 5)])
def test_truth_on_key_frames_is_scored_on_those_frames(scored, detected):
    truth = "video,frame,label,x1,y1,x2,y2\n" + walking(range(11, 45, 5))
    result = scored(walking(detected, scored=True), truth)
    assert list(result.means.values()) == pytest.approx([100] * 6) and result.key_frame_videos == 1
    # Boxes outside the action count against it at the same rate: seven wrong ones come before the seven right ones.
    wrong_first = scored(walking(range(61, 96), scored=True, shift=100) + walking(detected, scored=True), truth)
    precision = np.arange(8) / np.arange(7, 15)
    assert wrong_first.means["frame_map@0.5"] == pytest.approx(100 * np.trapezoid(precision, dx=1 / 7))


def test_val_videos_are_scored_when_asked_for_or_alone(scored, tmp_path):
    truth = "video,frame,label,x1,y1,x2,y2,split\n0902,1,a,0,0,9,9,val\nx,1,a,0,0,9,9,train\n"
    assert scored("0902,1,a,0,1,0,0,9,9\n", truth).means["frame_map@0.5"] == 100
    result = scored("0902,1,a,0,1,0,0,9,9\n", truth + "y,1,a,0,0,9,9,test\n")
    assert (result.means["frame_map@0.5"], result.unscored_val_videos) == (0, 1)
    assert score(tmp_path / "found.csv", tmp_path / "truth.csv", "val").means["frame_map@0.5"] == 100


def test_names_match_as_any_system_spells_them(scored):
    truth = "video,frame,label,x1,y1,x2,y2\ncaf\u00e9/A,1,Wave,0,0,9,9\ncaf\u00e9/A.avi,2,wave,0,0,9,9\n"
    result = scored("cafe\u0301\\a.MP4,1,WAVE,0,1,0,0,9,9\ncaf\u00e9/A,2,wave,0,1,0,0,9,9\n", truth)
    assert list(result.per_class) == ["Wave"] and result.means["video_map@0.5"] == 100


@pytest.mark.parametrize("tube_length", [1, 40])
def test_scoring_takes_a_few_times_the_files_size(scored, tmp_path, tube_length):
    rows = "".join(f"0902,{n % 40 + 1},a,{n // tube_length},0.{n},10.5,20.5,110.5,220.5\n" for n in range(4000))
    tracemalloc.start()
    scored(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 7 * len(rows)
