"""Stored tokens are DINOv2's."""

import numpy as np
import pytest
import torch
from PIL import Image

from clips import moving_square
from tats.demo.figures import draw_clip
from tats.errors import TatsError
from tats.extract import extract
from tats.extract.backbone import Backbone
from tats.extract.checkpoint import find_checkpoint
from tats.store import open_store

CPU = torch.device("cpu")
CLIPS = [moving_square(seed, (1, 0), count=3, side=224) for seed in range(5)]


def cosine(first, second):
    return torch.cosine_similarity(torch.as_tensor(first).float(), torch.as_tensor(second).float(), dim=-1)


def transformers_output(folder, frames):
    from transformers import AutoModel

    pixels = (torch.tensor(frames) / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    with torch.no_grad():
        return AutoModel.from_pretrained(folder)(pixels.permute(0, 3, 1, 2)).last_hidden_state


@pytest.mark.parametrize(("precision", "least"), [("auto", 0.999), ("float32", 0.9997)])
def test_stored_tokens_match_transformers_in_float32(tmp_path, precision, least):
    frames = list(draw_clip("wave", np.random.default_rng(0)))[:4]
    (tmp_path / "clip").mkdir()
    for number, frame in enumerate(frames):
        Image.fromarray(frame).save(tmp_path / "clip" / f"{number}.png")
    extract(tmp_path / "clip", tmp_path / "s", backbone="dinov2-small", frames=4, precision=precision)
    clip = open_store(tmp_path / "s")["clip"]
    square = np.stack([Image.fromarray(frame).resize((224, 224), Image.Resampling.BILINEAR) for frame in frames])
    expected = transformers_output(find_checkpoint("dinov2-small").folder, square)
    assert clip.tokens.shape == (4, 16, 16, 384)
    assert cosine(clip.tokens.reshape(4, 256, 384), expected[:, 1:]).mean() >= least
    assert cosine(clip.cls, expected[:, 0]).mean() >= least
    assert np.linalg.norm(clip.tokens) == pytest.approx(float(expected[:, 1:].norm()), rel=0.01)


def test_batches_give_what_single_clips_give():
    model = Backbone(find_checkpoint("dinov2-small"), CPU, "float32")
    for batched, clip in zip(model.embed(CLIPS[:3]), CLIPS, strict=False):
        (alone,) = model.embed([clip])
        assert np.abs(batched["codes"].astype(int) - alone["codes"]).max() <= 1
        np.testing.assert_allclose(batched["scale"], alone["scale"], rtol=1e-3)


@pytest.mark.parametrize(
    ("kind", "settings", "leading"),
    [
        ("Dinov2WithRegistersModel", {"image_size": 518}, 5),
        ("Dinov2Model", {"use_swiglu_ffn": True, "qkv_bias": False, "image_size": 112}, 1),
        ("Dinov2ForImageClassification", {}, 1),
    ],
)
def test_other_kinds_of_dinov2_match_transformers(tmp_path, kind, settings, leading):
    import transformers

    shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 14}
    made = getattr(transformers, kind)
    made(made.config_class(**shape, **settings, initializer_range=0.2, layerscale_value=0.5)).save_pretrained(tmp_path)
    (got,) = Backbone(find_checkpoint(str(tmp_path)), CPU, "float32").embed(CLIPS[:1])
    assert cosine(got["codes"].reshape(3, 256, 32), transformers_output(tmp_path, CLIPS[0])[:, leading:]).min() > 0.9998


def test_a_device_that_runs_out_of_memory_gets_smaller_batches(backbone, monkeypatch):
    model = Backbone(find_checkpoint(backbone), CPU, "float32")
    expected, embed, room = model.embed(CLIPS), model._embed_frames, [1]

    def cramped(frames):
        if len(frames) > room[0]:
            raise torch.OutOfMemoryError
        return embed(frames)

    monkeypatch.setattr(model, "_embed_frames", cramped)
    for got, wanted in zip(model.embed(CLIPS), expected, strict=True):
        assert np.abs(got["codes"].astype(int) - wanted["codes"]).max() <= 1
    room[0] = 0
    with pytest.raises(TatsError, match="too little free memory"):
        model.embed(CLIPS)


def test_unusable_backbones_are_named(tmp_path):
    with pytest.raises(TatsError, match="Did you mean 'dinov2-small'"):
        find_checkpoint("dinov2-smal")
    with pytest.raises(TatsError, match=r"model\.safetensors"):
        find_checkpoint(str(tmp_path))
