"""How near each encoder's stored vectors are to transformers' own, on frames decoded and resized the usual way."""

from pathlib import Path

import av
import numpy as np
import torch
from PIL import Image

from tats.extract import extract
from tats.extract.encoders.stage import find_encoder
from tats.store import open_store

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_HALVES = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)


def cosine(first: np.ndarray | torch.Tensor, second: np.ndarray | torch.Tensor) -> torch.Tensor:
    """Of each vector along the last axis."""
    ours, theirs = (torch.tensor(np.asarray(one)).float().reshape(-1, one.shape[-1]) for one in (first, second))
    return torch.cosine_similarity(ours, theirs, dim=-1)


def every_frame(path: Path | str) -> np.ndarray:
    with av.open(str(path)) as file:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)])


def _preprocessed(
    frames: np.ndarray, side: int, short_side: int | None = None, levels: tuple[tuple[float, ...], ...] = _IMAGENET
) -> torch.Tensor:
    """[n, 3, side, side] as the published configurations say. transformers' processors need torchvision."""
    height, width = frames.shape[1:3]
    across, down = (int(short_side * length / min(height, width)) if short_side else side for length in (width, height))
    left, top = (across - side) // 2, (down - side) // 2
    resized = (Image.fromarray(rgb).resize((across, down), Image.Resampling.BILINEAR) for rgb in frames)
    pixels = torch.tensor(np.stack([np.asarray(image)[top : top + side, left : left + side] for image in resized]))
    return ((pixels / 255 - torch.tensor(levels[0])) / torch.tensor(levels[1])).movedim(3, 1)


@torch.no_grad()
def transformers_vectors(backbone: str, frames: np.ndarray, count: int = 8) -> tuple[torch.Tensor, ...]:
    """Patch tokens, a vector for each of `count` sampled frames, and the pooled vectors."""
    import transformers

    encoder, sampled = find_encoder(backbone), np.linspace(0, len(frames) - 1, count).round().astype(int)
    model = transformers.AutoModel.from_pretrained(encoder.checkpoint.folder)
    if encoder.family.title == "DINOv2":
        tokens = model(_preprocessed(frames[sampled], 224)).last_hidden_state
        return tokens[:, -256:], tokens[:, 0], tokens[1::3, 0]
    if encoder.family.title == "SigLIP":
        output = model.get_image_features(_preprocessed(frames[sampled], 224, levels=_HALVES))
        return output.last_hidden_state, output.pooler_output, output.pooler_output[[1, 4, 6]]
    if encoder.family.title == "X-CLIP":
        pixels = _preprocessed(frames[sampled], 224, 224)
        vision, video = model.vision_model(pixels), model.get_video_features(pixels[None]).pooler_output
        return model.vision_model.post_layernorm(vision.last_hidden_state[:, 1:]), vision.pooler_output, video
    quarter, side = (len(frames) - 1) / (count - 1) / 4, model.config.crop_size
    tubelets = (sampled[:, None] + np.array([-quarter, quarter])).round().clip(0, len(frames) - 1).astype(int).ravel()
    tokens = model.get_vision_features(_preprocessed(frames[tubelets], side, side * 292 // 256)[None])[0]
    return tokens, *[tokens.unflatten(0, (count, -1)).mean(dim=1)] * 2


def encoder_fidelity(video: Path, backbone: str, scratch: Path, device: str) -> dict[str, str]:
    patches, cls, pooled = transformers_vectors(backbone, every_frame(video))
    figures = {}
    for precision in ("float32", "auto"):
        report = extract(video, scratch / precision, backbone=backbone, precision=precision, device=device)
        clip = open_store(report.store, report.features)[video.name]
        pairs = [(clip.tokens, patches), (clip.cls, cls), *((one.vectors, pooled) for one in clip.pooled.values())]
        figures[precision] = ", ".join(f"{cosine(*pair).mean():.5f}" for pair in pairs)
    return figures
