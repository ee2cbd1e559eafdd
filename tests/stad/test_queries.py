"""The cache of DETR's queries."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from benchmarks.accuracy.fidelity import every_frame
from benchmarks.speed.official import transformers_detr
from clips import SHARED, moving_square, needs_shared, tats_json, write
from tats.demo.figures import draw_clip
from tats.errors import DamagedStore, TatsError
from tats.extract import extract
from tats.stad import extract_queries
from tats.stad.annotations.truth import read_truth
from tats.stad.detectors.paper import pretrained_decoder
from tats.stad.detr.shift import match_queries
from tats.stad.detr.stage import EARLY_SHIFTS, find_detector
from tats.stad.tubes.tube import box_iou, to_pixels
from tats.store import open_queries, open_store, summarise_store, verify_store


@pytest.fixture
def small(detr):
    return {"detector": detr, "short_side": 64}


def test_stored_queries_match_transformers(tmp_path):
    frames = np.stack(
        [np.asarray(Image.fromarray(rgb).resize((417, 321))) for rgb in draw_clip("wave", np.random.default_rng(0))][
            :20:10
        ]
    )
    (tmp_path / "clip").mkdir()
    for number, frame in enumerate(frames):
        Image.fromarray(frame).save(tmp_path / "clip" / f"{number}.png")
    pixels = (torch.tensor(frames) / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    with torch.no_grad():
        expected = transformers_detr(find_detector("detr-resnet-50").folder)(pixels.permute(0, 3, 1, 2))
    for precision, least_cosine, box_error in (("float32", 0.9998, 1e-5), ("auto", 0.995, 0.02)):
        extract_queries(tmp_path / "clip", tmp_path / precision, precision=precision)
        got = open_queries(tmp_path / precision)["clip"]
        assert got.vectors.shape == (2, 100, 256)
        assert (
            torch.cosine_similarity(torch.tensor(got.vectors), expected.last_hidden_state, dim=-1).mean() > least_cosine
        )
        assert np.abs(got.boxes - expected.pred_boxes.numpy()).mean() < box_error
        chances = expected.logits.softmax(-1).numpy()
        assert np.abs(got.person - chances[..., 1] - 0.08 * chances[..., 16:26].sum(axis=-1)).mean() < box_error


@needs_shared
def test_a_box_is_on_its_person_far_from_the_top_left_corner(tmp_path):
    (tmp_path / "clip").mkdir()
    videos = sorted((SHARED / "jhmdb/sample/golf").iterdir())[:4]
    for number, video in enumerate(videos):
        frame = np.full((480, 640, 3), 114, np.uint8)
        frame[240:, 320:] = every_frame(str(video))[0]
        Image.fromarray(frame).save(tmp_path / "clip" / f"{number}.png")
    extract_queries(tmp_path / "clip", tmp_path / "s")
    got, tubes = open_queries(tmp_path / "s")["clip"], read_truth(SHARED / "jhmdb/JHMDB-GT.pkl").by_video
    true = [tubes[f"golf/{video.stem}"][0].boxes[0] for video in videos]
    overlaps = box_iou(to_pixels(got.boxes, got.size), np.add(true, [320, 240] * 2)[:, None]) * (got.person > 0.5)
    assert overlaps.max(axis=1).mean() > 0.83  # 0.81 at 640 x 480 itself.


def test_resume_failures_and_inspection(few, tmp_path, small):
    (few / "left/bad.mp4").write_bytes(b"junk")
    first = extract_queries(few, tmp_path / "s", **small, every=5)
    assert (first.extracted, [failure["id"] for failure in first.failed]) == (4, ["left/bad.mp4"])
    got = open_queries(tmp_path / "s")["left/0.mp4"]
    assert got.frame_indices.tolist() == [0, 5, 10, 11] and got.size == (96, 96)
    np.testing.assert_allclose(got.seconds, got.frame_indices / 12, atol=1e-3)
    assert got.following.tolist() == match_queries(torch.tensor(got.vectors)).tolist()
    summary = tats_json("inspect-store", tmp_path / "s", "--verify")
    assert (summary["videos"], summary["failed"][0]["id"], summary["ok"]) == (4, "left/bad.mp4", True)

    shutil.copy(few / "left/0.mp4", few / "left/bad.mp4")
    again = extract_queries(few, tmp_path / "s", **small, every=5)
    assert (again.extracted, again.cached, again.failed) == (1, 4, [])
    for shard in tmp_path.glob("s/features/queries-*/segments/*/boxes/c.*"):
        shard.unlink()
    with pytest.raises(DamagedStore):
        open_queries(tmp_path / "s")["left/0.mp4"]
    verify_store(tmp_path / "s", repair=True)
    assert extract_queries(few, tmp_path / "s", **small, every=5).extracted == 5


@pytest.mark.slow
def test_dask_gives_the_same_queries(few, tmp_path, small):
    extract_queries(few, tmp_path / "here", **small)
    extract_queries(few, tmp_path / "dask", **small, workers=1)
    here, dask = open_queries(tmp_path / "here"), open_queries(tmp_path / "dask")
    assert len(here.ids) == 4 and all(np.array_equal(here[name].codes, dask[name].codes) for name in here.ids)


def test_long_videos_go_by_windows_that_few_shot_training_never_sees(few, tmp_path, small, backbone):
    write(few / "left/long.mp4", moving_square(0, (1, 0), count=60))
    store = tmp_path / "s"
    extract(few, store, backbone=backbone, grid=8)
    assert extract_queries(few, store, **small).extracted == 5
    queries = open_queries(store)
    windows = [queries[name] for name in queries.windows["left/long.mp4"]]
    assert len(windows) == 3 and np.concatenate([window.frame_indices for window in windows]).tolist() == list(
        range(60)
    )
    summary = summarise_store(store)
    assert (
        summary["videos"] == len(open_store(store)) == 5
        and [one["clips"] for one in summary["feature_sets"]] == [5] * 3
    )
    assert (
        extract(few, store, backbone=backbone, grid=8).extracted == extract_queries(few, store, **small).extracted == 0
    )

    write(few / "left/long.mp4", moving_square(1, (1, 0), count=40))
    extract_queries(few, store, **small)
    assert len(open_queries(store).windows["left/long.mp4"]) == 2
    (few / "left/long.mp4").rename(few / "right/long.mp4")
    extract_queries(few, store, **small)
    assert [name for name in open_queries(store).ids if "long" in name] == ["right/long.mp4"] and verify_store(store).ok


def test_each_early_shift_is_a_set_of_its_own_and_the_decoder_replays(few, tmp_path, small):
    for place in EARLY_SHIFTS:
        extract_queries(
            few / "left/0.mp4", tmp_path / "s", **small, shift=place, keep_encoder=True, precision="float32"
        )
    with pytest.raises(TatsError, match="several sets of queries"):
        open_queries(tmp_path / "s")
    stores = [open_queries(tmp_path / "s", f"shift={place}") for place in EARLY_SHIFTS]
    assert len({store["0.mp4"].codes.tobytes() for store in stores}) == len(EARLY_SHIFTS)
    for store in stores:
        replayed = pretrained_decoder(store.features)(torch.tensor(store.encoded("0.mp4"))[None])[0]
        assert torch.cosine_similarity(replayed, torch.tensor(store["0.mp4"].vectors), dim=-1).min() > 0.995
    plain, shifted = stores[0].encoded("0.mp4"), stores[-1].encoded("0.mp4")
    np.testing.assert_allclose(shifted[1:8, ..., :4], plain[:7, ..., :4], atol=0.05)


def test_named_data_sets_take_their_classes_from_any_usual_folder(few, tmp_path, small):
    for folder in ("Frames/golf", "Frames/other", "FlowBrox04/golf"):
        shutil.copytree(few / "left", tmp_path / "JHMDB" / folder)
    extract_queries("jhmdb", tmp_path / "s", root=tmp_path / "JHMDB", **small, every=12)
    assert open_queries(tmp_path / "s").ids == ["golf/0.mp4", "golf/1.mp4"]
    for source, root in ((tmp_path / "JHMDB/Frames", None), ("jhmdb", tmp_path / "JHMDB")):
        extract_queries(source, tmp_path / "s", root=root, **small, every=12)
    assert len(open_queries(tmp_path / "s").ids) == 4  # The name retires none of the folder's other classes.
    with pytest.raises(TatsError, match="none of ucf101_24's class folders"):
        extract_queries("ucf101_24", tmp_path / "t", root=few, **small)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"every": 0}, "--every is 0"),
        ({"shift": "encodr"}, "Did you mean 'encoder'"),
        ({"detector": "detr"}, "--detector is"),
    ],
)
def test_bad_settings_are_refused(few, tmp_path, options, message):
    with pytest.raises(TatsError, match=message):
        extract_queries(few, tmp_path / "s", **options)
    assert not (tmp_path / "s").exists()
