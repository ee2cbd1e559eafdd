"""A small DETR with random weights, and stores of queries that know where a moving square is."""

import json
from functools import partial

import numpy as np
import torch
from safetensors.torch import save_file

from clips import MOVES, texture, write
from tats.extract.colour import exact_rgb
from tats.extract.stage import StageModel
from tats.stad.detr.shift import match_queries
from tats.stad.detr.stage import QueryStage
from tats.stad.tubes.tube import to_fractions
from tats.store.segment import Entry

SIDE, SQUARE, QUERIES, CHANNELS = 128, 28, 6, 32


def tiny_weights():
    """Named as in facebook/detr-resnet-50's file."""
    generator, weights = torch.Generator().manual_seed(0), {}

    def add(name, *shape, norm=False):
        noise = torch.randn(shape, generator=generator)
        weights[f"{name}.weight"] = 1 + 0.1 * noise if norm else noise * (2 / noise[0].numel()) ** 0.5
        weights[f"{name}.bias"] = 0.1 * torch.randn(shape[0], generator=generator)

    def conv(name, norm, *shape):
        add(name, *shape)
        del weights[f"{name}.bias"]
        add(norm, shape[0], norm=True)
        weights[f"{norm}.running_mean"] = 0.1 * torch.randn(shape[0], generator=generator)
        weights[f"{norm}.running_var"] = 1 + torch.rand(shape[0], generator=generator)

    resnet, width = "model.backbone.conv_encoder.model", 8
    conv(f"{resnet}.conv1", f"{resnet}.bn1", width, 3, 7, 7)
    for stage, wider in enumerate((16, 20, 24, 28), 1):
        block, narrow = f"{resnet}.layer{stage}.0", wider // 4
        for number, shape in enumerate([(narrow, width, 1, 1), (narrow, narrow, 3, 3), (wider, narrow, 1, 1)], 1):
            conv(f"{block}.conv{number}", f"{block}.bn{number}", *shape)
        conv(f"{block}.downsample.0", f"{block}.downsample.1", wider, width, 1, 1)
        width = wider
    add("model.input_projection", CHANNELS, width, 1, 1)
    weights["model.query_position_embeddings.weight"] = torch.randn(QUERIES, CHANNELS, generator=generator)
    for part, attentions in (("encoder", ["self_attn"]), ("decoder", ["self_attn", "encoder_attn"])):
        for layer in (f"model.{part}.layers.{number}" for number in range(2)):
            for attention in attentions:
                for name in ("q", "k", "v", "out"):
                    add(f"{layer}.{attention}.{name}_proj", CHANNELS, CHANNELS)
                add(f"{layer}.{attention}_layer_norm", CHANNELS, norm=True)
            add(f"{layer}.fc1", 64, CHANNELS)
            add(f"{layer}.fc2", CHANNELS, 64)
            add(f"{layer}.final_layer_norm", CHANNELS, norm=True)
    add("model.decoder.layernorm", CHANNELS, norm=True)
    add("class_labels_classifier", 3, CHANNELS)
    for number, outputs in enumerate((CHANNELS, CHANNELS, 4)):
        add(f"bbox_predictor.layers.{number}", outputs, CHANNELS)
    return weights


def write_tiny_detr(folder):
    save_file(tiny_weights(), folder / "model.safetensors")
    config = {"model_type": "detr", "d_model": CHANNELS, "num_queries": QUERIES, "decoder_attention_heads": 2}
    (folder / "config.json").write_text(json.dumps(config | {"id2label": {"0": "N/A", "1": "person", "2": "Dog"}}))
    return str(folder)


def scene(seed, actors, count, side=SIDE):
    """Frames of red-edged squares. An actor is (x, y, its move in each frame or None); also returns their corners."""
    frames = np.repeat(texture(seed, side, side)[None] // 2, count, axis=0)
    corners = np.zeros((len(actors), count, 4), int)
    for number, (x, y, moves) in enumerate(actors):
        square = np.pad(texture(seed + 500 + number, SQUARE - 4, SQUARE - 4) // 2 + 64, ((2, 2), (2, 2), (0, 0)))
        square[:2], square[-2:], square[:, :2], square[:, -2:] = [(255, 0, 0)] * 4
        for frame, move in enumerate(moves):
            frames[frame, y : y + SQUARE, x : x + SQUARE] = square
            corners[number, frame] = x, y, x + SQUARE - 1, y + SQUARE - 1
            x, y = np.add((x, y), 2 * np.array(MOVES[move])) if move else (x, y)
    return frames, corners


def write_scene(path, seed, actors, count):
    frames, corners = scene(seed, actors, count)
    write(path, frames, options={"crf": "8"})
    return corners


class SquareFinder(StageModel):
    """Stands in for a trained DETR: each red-edged square is a person, in a query chosen at random, 3 pixels off."""

    def __init__(self, stage):
        self.stage, self.channels = stage, stage.detector.config["d_model"]

    def launch(self, frames):
        return {}

    def collect(self, frames, outputs):
        made = []
        for take, rows in zip(frames.takes, frames.rows, strict=True):
            rgb = frames.converted(partial(exact_rgb, size=self.stage.enough_pixels(take.size)), rows).numpy()
            keys = self.stage.frames(take.span)
            arrays = self.run(rgb) | {"frame_indices": keys, "seconds": take.span.seconds_at(keys)}
            made.append({"queries": Entry({}, arrays)})
        return made

    def run(self, frames):
        import cv2

        count, rng = len(frames), np.random.default_rng(int(frames.sum()))
        vectors = rng.normal(size=(count, QUERIES, self.channels))
        boxes, person = np.full((count, QUERIES, 4), 0.1, np.float32), np.full((count, QUERIES), 1e-3, np.float32)
        for frame, rgb in enumerate(frames):
            red = ((rgb[..., 0] > 150) & (rgb[..., 1] < 90)).astype(np.uint8)
            found = [row for row in cv2.connectedComponentsWithStats(red)[2][1:] if row[2] > 10]
            for (x, y, w, h, _), query in zip(found, rng.permutation(QUERIES), strict=False):
                corners = np.array([x, y, x + w - 1, y + h - 1]) + 3 * rgb.shape[0] / SIDE
                boxes[frame, query], person[frame, query] = to_fractions(corners, rgb.shape[1::-1]), 0.99
                vectors[frame, query] = 0.05 * vectors[frame, query] + np.resize(
                    [2, *4 * boxes[frame, query, :2] - 2], self.channels
                )
        codes = (vectors * 30).round().clip(-127, 127).astype(np.int8)
        arrays = {"codes": codes, "scale": np.full(person.shape, 1 / 30, np.float32), "boxes": boxes, "person": person}
        return arrays | {"following": match_queries(torch.from_numpy(codes)).numpy()}


def find_squares(monkeypatch):
    monkeypatch.setattr(QueryStage, "load", lambda self, *_: SquareFinder(self))
