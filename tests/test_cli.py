"""The command line, make, and an installed copy."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from clips import REPOSITORY, tats, tats_json
from tats.cli import commands
from tats.commands.detection import stad
from tats.store import summarise_store


def run(*command, cwd, **options):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def checkout(tmp_path):
    def ignored(folder, names):
        outputs = ["build", "data", "stores", "runs", "demo-output", "*.egg-info"] * (Path(folder) == REPOSITORY)
        return shutil.ignore_patterns(".*", "__pycache__", *outputs)(folder, names)

    return shutil.copytree(REPOSITORY, tmp_path / "checkout", ignore=ignored)


def test_the_three_public_commands_work_as_typed(checkout, few):
    """With the real DINOv2-B, on a folder of classes. The installation is skipped, and training cut short."""
    shutil.copytree(few, checkout / "data/ssv2_full")
    (checkout / ".venv").symlink_to(sys.prefix)
    make = ["make", "--assume-old=setup"]
    environment = {key: value for key, value in os.environ.items() if key not in ("MAKEFLAGS", "ARGS", "DATASET")}
    run(*make, "extract", "DATASET=ssv2_full", cwd=checkout, env=environment)
    run(*make, "train", "ARGS=--episodes 5", cwd=checkout, env=environment)
    summary = run(sys.executable, "cli.py", "inspect-store", cwd=checkout)
    assert "stores/ssv2_full: 4 clips" in summary and "backbone=dinov2-base" in summary
    assert "(runs/ssv2_full)" in run(*make, "eval", "ARGS=--split all", cwd=checkout, env=environment)


def test_make_runs_the_detection_stage_beside_the_other(checkout, few, backbone, detr):
    (checkout / ".venv").symlink_to(sys.prefix)
    arguments = f"ARGS=--backbone {backbone} --detector {detr}"
    run("make", "--assume-old=setup", "extract", "DATASET=few", f"DATA_ROOT={few}", "STAD=1", arguments, cwd=checkout)
    assert [one["clips"] for one in summarise_store(checkout / "stores/few")["feature_sets"]] == [4, 4, 4]


def test_the_main_job_runs_from_a_wheel_built_from_a_git_url(checkout, few, tmp_path, backbone):
    run("git", "init", "--quiet", cwd=checkout)
    run("git", "add", ".", cwd=checkout)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "test", cwd=checkout)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    run(*pip, "wheel", "--no-deps", "--no-build-isolation", f"git+{checkout.as_uri()}", cwd=tmp_path)
    (wheel,) = tmp_path.glob("tats-*.whl")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name}
    sources = {path.relative_to(checkout).as_posix() for path in checkout.rglob("*.py")}
    assert packed >= {f"tats/{name}" for name in sources if not name.startswith(("tests/", "benchmarks/"))}
    assets = (path for kind in ("html", "js", "css") for path in (checkout / "viewer").rglob(f"*.{kind}"))
    assert packed >= {f"tats/{path.relative_to(checkout).as_posix()}" for path in assets}
    assert all(name.startswith("tats/") and name.split("/")[1] not in ("tests", "benchmarks") for name in packed)

    # A new environment that borrows the dependencies, but not this checkout's link to tats.
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    run(*pip, "--python", tmp_path / "env/bin/python", "install", "--no-deps", wheel, cwd=tmp_path)
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    shutil.rmtree(checkout)
    (tmp_path / "train.py").write_text("raise SystemExit('shadowed')")
    installed = tmp_path / "env/bin/tats"
    assert str(site) in run(tmp_path / "env/bin/python", "-c", "import tats.store as s; print(s)", cwd=tmp_path)
    run(installed, "extract", few, "--store", "stores/few", "--backbone", backbone, cwd=tmp_path)
    run(installed, "train", "--episodes", 2, cwd=tmp_path)
    assert "2-way 1-shot" in run(installed, "eval", "--run", "runs/few", "--split", "all", cwd=tmp_path)


def test_exit_codes_of_extract(few, tmp_path, backbone):
    (few / "left/bad.mp4").write_bytes(b"junk")
    arguments = ["--store", tmp_path / "s", "--backbone", backbone]
    done = tats("extract", few, *arguments)
    assert "left/bad.mp4: it is damaged" in done.stdout and "\x1b" not in done.stderr and "\r" not in done.stderr
    assert tats_json("extract", few, *arguments, "--strict", code=1)["cached"] == 4
    tats("extract", few / "left/bad.mp4", "--store", tmp_path / "t", "--backbone", backbone, code=1)


def test_inspect_store_shows_a_store_and_a_clip(store):
    summary = tats_json("inspect-store", store)
    assert (summary["videos"], summary["failed"], summary["classes"]["up"]) == (24, [], 4)
    clip = tats_json("inspect-store", store, "up/1.mp4")
    assert clip["frame_indices"][-1] == 11 and len(clip["tracks"][0]) == clip["points"]
    assert "The longest tracks" in tats("inspect-store", store, "up/1.mp4").stdout


def test_with_several_stores_the_message_lists_them(store, tmp_path):
    assert "No store under stores/" in tats("inspect-store", cwd=tmp_path, code=1).stderr
    for name in "ab":
        shutil.copytree(store, tmp_path / "stores" / name)
    assert "stores/a, stores/b" in tats("inspect-store", cwd=tmp_path, code=1).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("extract nowhere --store s", "nowhere does not exist"),
        ("extract . --store s --frames 1", "--frames is 1"),
        ("extract . --store s --part 5/4", "--part is 5/4"),
        ("inspect-store nowhere", "No store at nowhere"),
        ("train --recipe papr", "Did you mean 'paper'"),
    ],
)
def test_bad_input_gets_one_message(tmp_path, arguments, message):
    done = tats(*arguments.split(), cwd=tmp_path, code=1)
    assert message in done.stderr and len(done.stderr.splitlines()) == 1 and not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", [*commands.commands, *(f"stad {name}" for name in stad.commands)])
def test_every_help_has_an_example(name):
    assert f"tats {name}" in tats(*name.split(), "--help").stdout.partition("Example:")[2]


@pytest.mark.parametrize(
    ("typed", "meant"), [("trian", "train"), ("stad detcet", "detect"), ("eval --shto 5", "--shot")]
)
def test_a_mistyped_name_gets_a_suggestion(typed, meant):
    assert meant in tats(*typed.split(), code=2).stderr.partition("Did you mean")[2]


def test_help_and_inspect_store_start_without_torch(store):
    for arguments in (["--help"], ["inspect-store", str(store)]):
        command = [sys.executable, "-X", "importtime", Path(REPOSITORY, "cli.py"), *arguments]
        imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert "click" in imported and " torch" not in imported
