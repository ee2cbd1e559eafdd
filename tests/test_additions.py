"""The files that docs/architecture.md shows each take one line more, and then work in every command."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import transformers

import tats
from clips import REPOSITORY, tats_json
from encoders import IMAGENET, LAYERS

ADDITION = re.compile(r"`([\w/]+\.py)`, and `(.+?)` in `(\w+)`.*?```python\n(.*?)```", re.DOTALL)


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    source = tmp_path_factory.mktemp("extended") / "tats"
    shutil.copytree(Path(tats.cli.__file__).parent, source, ignore=shutil.ignore_patterns(".*", "build", "tests"))
    additions = ADDITION.findall((REPOSITORY / "docs/architecture.md").read_text())
    assert len(additions) == 3
    for name, entry, table, code in additions:
        (source / name).write_text(code)
        listing = (source / name).with_name("__init__.py")
        imported = f"from tats.{'.'.join(Path(name).parent.parts)} import {Path(name).stem}\n"
        listing.write_text(re.sub(rf"(?m)^{table} = .", rf"{imported}\g<0>{entry}, ", listing.read_text()))

    def run(*arguments):
        command, env = [sys.executable, "-m", "tats.cli", *arguments], os.environ | {"PYTHONPATH": str(source.parent)}
        done = subprocess.run([*command, "--json"], env=env, cwd=source.parent, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.mark.slow
def test_a_new_encoder_and_stream_extract_and_train(extended, videos, tmp_path):
    config = transformers.CLIPConfig(text_config=LAYERS, vision_config=LAYERS)
    transformers.AutoModel.from_config(config).save_pretrained(clip := tmp_path / "clip")
    (clip / "preprocessor_config.json").write_text(json.dumps({"size": 224, "do_center_crop": True, **IMAGENET}))
    extended("extract", videos, "--store", tmp_path / "s", "--backbone", clip, "--grid", "8")
    extended("train", "--store", tmp_path / "s", "--run", tmp_path / "r", "--episodes", "2")
    assert "stops/1" in json.loads((tmp_path / "r/settings.json").read_text())["streams"]
    assert extended("eval", "--store", tmp_path / "s", "--run", tmp_path / "r", "--split", "all")["accuracy"] > 70


@pytest.mark.slow
def test_what_was_saved_without_a_stream_answers_as_before(extended, store, videos, tmp_path):
    run, model = tmp_path / "r", tmp_path / "a.tats"
    tats_json("train", "--store", store, "--run", run, "--episodes", "2")
    tats_json("fit", "--examples", store, "--output", model)
    evaluation = ("eval", "--store", store, "--run", run, "--split", "all", "--episodes", "200")
    assert extended(*evaluation)["accuracy"] == tats_json(*evaluation)["accuracy"]
    prediction = ("predict", videos / "up/0.mp4", "--model", model)
    assert extended(*prediction) == tats_json(*prediction)

    extended("events", videos / "up/0.mp4", "--model", model, "--output", tmp_path / "a.labels")
    assert (tmp_path / "a.labels").read_text().endswith("\tup\n")
