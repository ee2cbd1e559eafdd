"""Stored tokens and pooled vectors are what transformers' models give."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from benchmarks.accuracy.fidelity import cosine, every_frame, transformers_vectors
from clips import SHARED, moving_square, needs_shared, tats_json, texture, write
from tats.checkpoints.encoders import dinov2
from tats.demo.figures import draw_clip
from tats.errors import TatsError
from tats.extract import clip_from_frames, embed_text, extract
from tats.extract.encoders.model import load_network
from tats.extract.encoders.stage import find_encoder
from tats.models.encoders import family
from tats.store import open_store, verify_store
from tats.train import evaluate, train

CPU = torch.device("cpu")
needs_downloads = pytest.mark.skipif(not os.environ.get("TATS_LARGE_MODELS"), reason="3.6 GB: set TATS_LARGE_MODELS=1")


@pytest.mark.parametrize(("precision", "least"), [("auto", 0.95), ("int8", 0.94), ("float32", 0.9997)])
def test_stored_tokens_match_transformers(tmp_path, monkeypatch, precision, least):
    if precision == "int8":
        monkeypatch.setattr("tats.extract.encoders.products.fast_dtype", lambda device: torch.float32)
        monkeypatch.setattr("tats.extract.encoders.model.load_network", load_network.__wrapped__)
    # Dim, because there a single grey level moves the tokens.
    path = write(tmp_path / "a.mp4", [rgb // 6 for rgb in draw_clip("wave", np.random.default_rng(0))][:16:4])
    extract(path, tmp_path / "s", backbone="dinov2-small", frames=4, precision=precision.replace("int8", "auto"))
    clip, (patches, cls, _) = (
        open_store(tmp_path / "s")["a.mp4"],
        transformers_vectors("dinov2-small", every_frame(path), 4),
    )
    assert clip.tokens.shape == (4, 16, 16, 384)
    assert cosine(clip.tokens, patches).mean() >= least and cosine(clip.cls, cls).mean() >= least
    assert np.linalg.norm(clip.tokens) == pytest.approx(float(patches.norm()), rel=0.01)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("Dinov2WithRegistersModel", {"image_size": 518}),
        ("Dinov2Model", {"use_swiglu_ffn": True, "qkv_bias": False, "image_size": 112}),
        ("Dinov2ForImageClassification", {}),
    ],
)
def test_other_kinds_of_dinov2_match_transformers(tmp_path, kind, settings):
    shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 14}
    made, frames = getattr(transformers, kind), np.stack([texture(seed, 224, 224) for seed in range(3)])
    made(made.config_class(**shape, **settings, initializer_range=0.2, layerscale_value=0.5)).save_pretrained(tmp_path)
    clip = clip_from_frames(frames, backbone=tmp_path, frames=3, precision="float32")
    expected = transformers_vectors(str(tmp_path), frames, 3)[0]
    assert cosine(clip.codes, expected).min() > 0.9998
    network = load_network(find_encoder(str(tmp_path)), CPU, "float32")
    assert cosine(network.changes_only(torch.tensor(frames))[0], expected).min() > 0.9998  # All of each has changed.


def test_only_changed_patches_are_encoded_again(backbone):
    frames = 1 + np.repeat(texture(0, 224, 224, blur=6)[None], 4, axis=0) // 2
    frames[1] += np.random.default_rng(0).integers(0, 2, frames[1].shape, np.uint8)  # A sensor's noise.
    frames[2:, 28:42, 70:84] = 0
    network, pixels = load_network(find_encoder(backbone), CPU, "float32"), torch.tensor(frames)
    (patches, cls, _), (exact, exact_cls, _) = network.changes_only(pixels), network(pixels[:, None])
    fresh = (patches[1:] != patches[:-1]).any(dim=-1)
    assert fresh[1, 2, 5] and fresh[1].sum() == fresh[1, 1:4, 4:7].sum() and not fresh[0].any() and not fresh[2].any()
    assert cosine(patches, exact).min() > 0.99 and cosine(cls, exact_cls).min() > 0.999
    torch.testing.assert_close(patches[2, 2, 5], exact[2, 2, 5], atol=0.01, rtol=0)


def test_a_recording_needs_few_kernels_however_its_changes_vary(backbone, monkeypatch):
    network, rows = load_network(find_encoder(backbone), CPU, "float32"), set()
    update = network._blocks[0].update
    monkeypatch.setattr(network._blocks[0], "update", lambda tokens, mix: (rows.add(len(tokens)), update(tokens, mix)))
    frames = torch.tensor(np.repeat(1 + texture(0, 224, 224, blur=6)[None] // 2, 2, axis=0))
    for patches in range(1, 17):
        frames[1, :14, : 14 * patches] = 255
        network.changes_only(frames)
    assert 1 <= len(rows) <= 3


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *((kind, None) for kind in ("siglip", "xclip", "vjepa2")),
        pytest.param("siglip", "siglip2-base", marks=needs_downloads),
        pytest.param("xclip", "xclip-base", marks=needs_downloads),
        pytest.param("vjepa2", "vjepa2-large", marks=needs_downloads),
    ],
)
def test_each_encoder_matches_transformers_first_or_later(tmp_path, encoders, backbone, kind, name):
    name = name or encoders[kind]
    for clip_name, action in (("a", "wave"), ("b", "walk")):
        write(tmp_path / f"v/{clip_name}.mp4", [*draw_clip(action, np.random.default_rng(0))][:29])
    frames = every_frame(tmp_path / "v/b.mp4")
    patches, cls, pooled = transformers_vectors(name, frames)
    extract(tmp_path / "v", tmp_path / "s", backbone=name, precision="float32", batch_size=2)
    first = open_store(tmp_path / "s")["b.mp4"]
    later = clip_from_frames(frames, backbone=[backbone, name], precision="float32")
    assert cosine(first.tokens, patches).mean() > 0.9995 and cosine(first.cls, cls).min() > 0.9999
    for clip in (first, later):
        assert cosine(clip.pooled[name].vectors, pooled).min() > 0.9999
    assert first.pooled[name].seconds == pytest.approx(first.pooled[name].frame_indices.mean(axis=1) / 12)


def test_tracks_find_their_patches_where_an_encoder_crops(encoders):
    frames = np.zeros((8, 100, 200, 3), np.uint8)
    dark = clip_from_frames(frames, backbone=encoders["xclip"], precision="float32")
    frames[:, 18:25, 123:133] = 255
    lit = clip_from_frames(frames, backbone=encoders["xclip"], precision="float32")
    assert lit.region == (0.25, 0, 0.5, 1)
    assert np.abs(lit.tokens - dark.tokens)[0].sum(axis=-1).argmax() == lit.patch_cells(np.array([128, 21])) == 12


def test_adding_an_encoder_recomputes_nothing_else(own_store, videos, backbone, encoders):
    before = {path: path.read_bytes() for path in own_store.rglob("*") if path.is_file()}
    names = [backbone, encoders["xclip"], encoders["siglip"], backbone]
    report = tats_json("extract", videos, "--store", own_store, *(f"--backbone={name}" for name in names))
    added = {
        path for path in own_store.glob("features/**/*") if path.is_file() and before.get(path) != path.read_bytes()
    }
    assert {path.relative_to(own_store).parts[1][:6] for path in added} == {"pooled"} and verify_store(own_store).ok
    assert extract(videos, own_store, backbone=names).extracted == 0
    for store in (open_store(own_store), open_store(own_store, report["features"])):
        shapes = {name: pooled.vectors.shape for name, pooled in store["up/0.mp4"].pooled.items()}
        assert shapes == {encoders["xclip"]: (1, 16), encoders["siglip"]: (3, 32)}


@pytest.mark.parametrize("kind", ["siglip", "xclip", "vjepa2"])
def test_any_encoders_tokens_train_and_evaluate(videos, tmp_path, encoders, kind, monkeypatch):
    extract(videos, tmp_path / "s", backbone=encoders[kind], grid=8)
    tokens = open_store(tmp_path / "s").tokens
    assert family(tokens).model_types == family(replace(tokens, origin={})).model_types == (kind,)
    monkeypatch.setattr("tats.models.model.family", lambda _: dinov2.FAMILY)  # Random weights have other cosines.
    train(tmp_path / "s", tmp_path / "run", episodes=2)
    assert evaluate(tmp_path / "s", tmp_path / "run", split="all", episodes=200).accuracy > 70


@needs_shared
@needs_downloads
@pytest.mark.parametrize("name", ["siglip2-base", "xclip-base"])
def test_names_read_as_text_pick_their_clips(tmp_path, backbone, name):
    texts = {"golf": "A person playing golf", "brush_hair": "brushing hair", "shoot_bow": "archery"}
    for label in texts:
        extract(min((SHARED / "jhmdb/sample" / label).iterdir()), tmp_path / label, backbone=[backbone, name])
    stores = (open_store(tmp_path / label) for label in texts)
    clips = np.stack([store[store.ids[0]].pooled[name].vectors.mean(axis=0) for store in stores])
    assert (clips @ embed_text([*texts.values()], name).T).argmax(axis=1).tolist() == [0, 1, 2]


def test_unusable_backbones_and_settings_are_named(tmp_path, encoders, backbone):
    frames, bare = moving_square(0, (1, 0)), shutil.copytree(encoders["siglip"], tmp_path / "bare")
    (bare / "preprocessor_config.json").unlink()
    for options, message in (
        ({"backbone": "dinov2-smal"}, "Did you mean 'dinov2-small'"),
        ({"backbone": tmp_path}, r"model\.safetensors"),
        ({"backbone": bare}, r"preprocessor_config\.json"),
        ({"backbone": []}, "no backbone"),
        ({"backbone": encoders["xclip"], "frames": 4}, "exactly 8"),
        ({"backbone": encoders["siglip"], "image_size": 112}, "takes only 224"),
        ({"backbone": backbone, "image_size": 100}, "multiple of the patch size"),
    ):
        with pytest.raises(TatsError, match=message):
            clip_from_frames(frames, **options)
    with pytest.raises(TatsError, match="8000 x 4, too narrow"):
        clip_from_frames(np.zeros((1, 4, 8000, 3), np.uint8), backbone=encoders["xclip"])
    with pytest.raises(TatsError, match="reads no text"):
        embed_text(["wave"], backbone)
