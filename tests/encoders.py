"""One-layer encoders with random weights, saved with the published models' preprocessing."""

import json
import string

import torch

IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225], "resample": 2}
WORDS = ("left", "right", "up", "down", "dive", "climb", "wave", "clap")
LAYERS = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}


def write_tokenizer(folder):
    """Knows WORDS whole, and spells out the rest."""
    from tokenizers import Tokenizer, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    pieces = ["<pad>", "<unknown>", *WORDS, *string.ascii_lowercase]
    pieces += [*map(str, range(63 - len(pieces))), "<end>"]  # X-CLIP pools the token with the highest number.
    tokenizer = Tokenizer(
        models.WordPiece(
            {piece: n for n, piece in enumerate(pieces)}, unk_token="<unknown>", continuing_subword_prefix=""
        )
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing(single="$A <end>", special_tokens=[("<end>", 63)])
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>").save_pretrained(folder)


def write_tiny_encoders(folder):
    import transformers as hub

    torch.manual_seed(0)
    text = {**LAYERS, "vocab_size": 64, "bos_token_id": 0, "eos_token_id": 63}
    video = {**LAYERS, "mit_hidden_size": 16, "mit_intermediate_size": 16, "mit_num_attention_heads": 2}
    predictor = {"pred_hidden_size": 12, "pred_num_attention_heads": 1, "pred_num_hidden_layers": 1}
    made = {
        "siglip": (
            hub.SiglipConfig(text_config=text, vision_config=LAYERS),
            {"size": {"height": 224, "width": 224}, "image_mean": [0.5] * 3, "image_std": [0.5] * 3, "resample": 2},
        ),
        "xclip": (
            hub.XCLIPConfig(text_config=text, vision_config=video, projection_dim=16, prompt_layers=1),
            {"size": 224, "do_center_crop": True, **IMAGENET},
        ),
        "vjepa2": (
            hub.VJEPA2Config(**LAYERS, **predictor, image_size=64, crop_size=64),
            {"size": {"shortest_edge": 73}, "do_center_crop": True, **IMAGENET},
        ),
    }
    for name, (config, preprocessing) in made.items():
        hub.AutoModel.from_config(config).save_pretrained(folder / name)
        (folder / name / "preprocessor_config.json").write_text(json.dumps(preprocessing))
        write_tokenizer(folder / name)
    return {name: str(folder / name) for name in made}
