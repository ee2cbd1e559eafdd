import os
import shutil
import sys

import pytest
import torch

from clips import REPOSITORY, write_classes
from detectors import write_tiny_detr
from encoders import write_tiny_encoders
from pages import chromium, page  # noqa: F401
from tats.extract import extract


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["TATS_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["TATS_LISTS_URL"] = tmp_path_factory.mktemp("no-lists").as_uri()  # No test downloads a list.


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """A one-layer DINOv2 with random weights, for tests that are not about the real model."""
    from transformers import Dinov2Config, Dinov2Model

    folder = tmp_path_factory.mktemp("backbone")
    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, patch_size=14, image_size=224)
    Dinov2Model(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def videos(tmp_path_factory):
    """Six classes of four clips, told apart only by which way a square moves."""
    return write_classes(tmp_path_factory.mktemp("videos"))


@pytest.fixture(scope="session")
def store(tmp_path_factory, videos, backbone):
    """Shared between tests: read it only."""
    folder = tmp_path_factory.mktemp("stores") / "squares"
    extract(videos, folder, backbone=backbone, segment_clips=8)
    return folder


@pytest.fixture
def own_store(store, tmp_path):
    return shutil.copytree(store, tmp_path / "copy")


@pytest.fixture
def few(videos, tmp_path):
    """Four clips in a folder that the test may change."""
    for name in ("left/0.mp4", "left/1.mp4", "right/0.mp4", "right/1.mp4"):
        (tmp_path / "few" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(videos / name, tmp_path / "few" / name)
    return tmp_path / "few"


@pytest.fixture
def gpu():
    if torch.cuda.is_available() or torch.backends.mps.is_available():
        return "cuda" if torch.cuda.is_available() else "mps"
    (pytest.fail if os.environ.get("TATS_REQUIRE_GPU") else pytest.skip)("no GPU")


@pytest.fixture(scope="session")
def detr(tmp_path_factory):
    return write_tiny_detr(tmp_path_factory.mktemp("detr"))


@pytest.fixture(scope="session")
def encoders(tmp_path_factory):
    return write_tiny_encoders(tmp_path_factory.mktemp("encoders"))


@pytest.fixture
def otam(tmp_path, monkeypatch):
    """The manual's example model, as otam.py in the working folder."""
    text = (REPOSITORY / "docs/own-model.md").read_text()
    (tmp_path / "otam.py").write_text(text.partition("```python\n")[2].partition("```")[0])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield tmp_path / "otam.py"
    sys.modules.pop("otam", None)
