"""The baselines: the usual procedures, written plainly by us. None of this is the papers' code.

The few-shot paper's pipeline decodes with decord and runs a float32 DINOv2 on every clip each time an episode draws
it. Its tracks are made beforehand, so here they come from a store and cost nothing.
"""

import re
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn import functional

from tats.extract.encoders.stage import find_encoder
from tats.extract.pixels import normalised
from tats.models.model import TokenShape
from tats.models.paper import PaperModel
from tats.models.points.tokens import Tats
from tats.store import Store
from tats.train.settings import PAPER


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started


def decoded(path: str, frames: int = 8) -> torch.Tensor:
    """uint8 [T, H, W, 3]: `frames` spread over the video."""
    import decord

    reader = decord.VideoReader(path)
    numbers = np.linspace(0, len(reader) - 1, frames).round()
    return torch.from_numpy(reader.get_batch(numbers.tolist()).asnumpy())


class LiveBackbone:
    def __init__(self, backbone: str, device: torch.device) -> None:
        import transformers

        transformers.utils.logging.disable_progress_bar()
        self.device = device
        self._model = transformers.AutoModel.from_pretrained(find_encoder(backbone).checkpoint.folder).to(device)
        self.tokens(torch.zeros(8, 3, 224, 224))

    @staticmethod
    def pixels(path: str) -> torch.Tensor:
        frames = functional.interpolate(decoded(path).permute(0, 3, 1, 2), (224, 224), mode="bilinear", antialias=True)
        return normalised(frames.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)

    @torch.no_grad()
    def tokens(self, pixels: torch.Tensor) -> torch.Tensor:
        return self._model(pixels.to(self.device)).last_hidden_state[:, 1:]

    def clip_seconds(self, paths: Sequence[str]) -> tuple[float, float]:
        """Decoding, and the backbone, for each clip."""
        clips: list[torch.Tensor] = []
        decoding = seconds_of(lambda: clips.extend(map(self.pixels, paths)))
        return decoding / len(paths), seconds_of(lambda: [self.tokens(clip) for clip in clips]) / len(paths)


def episode_clip_seconds(backbone: LiveBackbone, store: Store, ids: Sequence[str], *, training: bool) -> float:
    """What each clip of an episode costs: decoding, the backbone, and the paper's block in float32."""
    model = PaperModel(TokenShape.of(store.tokens), PAPER.points, classes=64).to(backbone.device)
    picked = [Tats.stack([model.prepare(store[name], np.random.default_rng(0), augment=False)]) for name in ids]

    def run() -> None:
        for name, tats in zip(ids, (one.to(backbone.device) for one in picked), strict=True):
            tokens = backbone.tokens(backbone.pixels(store.fact(name, "path")))[None]
            live = Tats(
                tokens.take_along_dim(tats.cells[..., None], dim=2), torch.ones_like(tats.scale), tats.cells, tats.live
            )
            with torch.set_grad_enabled(training):
                frames, logits = model(live)
                if training:
                    (frames.sum() + logits.sum()).backward()

    return seconds_of(run) / len(ids)


def transformers_detr(folder: str) -> Any:
    """The same weights in transformers' own DETR, with its own ResNet in place of timm's."""
    from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

    renames: list[tuple[str, Any]] = [
        (r"conv_encoder\.model\.(conv|bn)1", r"model.embedder.embedder.\1"),
        (r"conv_encoder\.model\.layer(\d)\.(\d+)", lambda m: f"model.encoder.stages.{int(m[1]) - 1}.layers.{m[2]}"),
        (r"\.(conv|bn)(\d)\.", lambda m: f".layer.{int(m[2]) - 1}.{m[1]}."),
        (r"downsample\.0", "shortcut.conv"),
        (r"downsample\.1", "shortcut.bn"),
        (r"\.conv\.", ".convolution."),
        (r"\.bn\.", ".normalization."),
    ]
    resnet = ResNetConfig(out_features=["stage4"])
    own: dict[str, Any] = {"backbone": None, "use_timm_backbone": False, "use_pretrained_backbone": False}
    model = DetrForObjectDetection(DetrConfig(backbone_config=resnet, num_labels=91, **own))
    if any("conv_encoder" in key for key in model.state_dict()):  # As in transformers 5.0.
        renames.append((r"backbone\.model", "backbone.conv_encoder.model"))
    else:
        renames += [("out_proj", "o_proj"), (r"\.fc", ".mlp.fc")]
    weights = {}
    for key, value in load_file(f"{folder}/model.safetensors").items():
        for pattern, new in renames:
            key = re.sub(pattern, new, key)
        if "num_batches" not in key:
            weights[key] = value
    model.load_state_dict(weights)
    return model.eval()
