"""The format is as documented, and damage is never read as data."""

import json
import os
import pickle
import re
import shutil
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

from clips import REPOSITORY, assert_same_clip, assert_same_clips, tats, tats_json
from tats.errors import DamagedStore, TatsError
from tats.extract import extract
from tats.extract.trackers.points import seed_grid
from tats.predict import predict
from tats.store import index, open_store, summarise_store, verify_store
from tats.store.arrays import ARRAYS
from tats.store.files import Files
from tats.store.rows import FeatureRows
from tats.train import evaluate, train
from tats.train.run import open_store_for, read_settings
from tats.train.runs.checkpoints import load_tensors, save_tensors

SCHEMA = (REPOSITORY / "store_schema.md").read_text()


def test_the_schemas_own_reader_reads_a_store_without_tats(store, tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", SCHEMA, re.DOTALL)
    call = f"np.savez('out.npz', **read_clip(Path({str(store)!r}), 'up/2.mp4')); assert 'tats' not in sys.modules"
    subprocess.run([sys.executable, "-c", f"import sys\n{code}\n{call}"], check=True, cwd=tmp_path)
    got, clip = np.load(tmp_path / "out.npz"), open_store(store)["up/2.mp4"]
    for name in ("tracks", "visible", "tokens", "frame_indices"):
        np.testing.assert_array_equal(got[name], getattr(clip, name))


def test_the_schema_names_every_array_and_column():
    names = [
        *index.CATALOG_SCHEMA.names,
        *index.FEATURE_SCHEMA.names,
        *ARRAYS["tracks"],
        *ARRAYS["tokens"],
        *ARRAYS["pooled"],
    ]
    assert [name for name in names if f"`{name}`" not in SCHEMA] == []


def test_a_clip_has_the_public_shapes(store):
    opened = open_store(store)
    clip = pickle.loads(pickle.dumps(opened))[opened.ids[0]]
    points = clip.tracks.shape[1]
    assert (clip.id, clip.label, clip.size, len(opened)) == ("climb/0.mp4", "climb", (96, 96), 24)
    assert (clip.tracks.shape, clip.tracks.dtype) == ((8, points, 2), np.float32)
    assert (clip.visible.shape, clip.visible.dtype, clip.tokens.shape) == ((8, points), bool, (8, 16, 16, 32))
    with pytest.raises(KeyError, match=r"Did you mean 'climb/0\.mp4'"):
        opened["climb/0"]


def test_a_store_and_runs_of_format_version_1_still_open(tmp_path):
    shutil.unpack_archive(REPOSITORY / "tests/format_1.zip", tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    store = open_store(tmp_path / "store")
    assert verify_store(tmp_path / "store").ok and store.ids == expected["ids"]
    assert sum(float(np.abs(store[name].tokens).sum()) for name in store) == pytest.approx(expected["tokens"])
    assert sum(float(store[name].tracks.sum()) for name in store) == pytest.approx(expected["tracks"])
    # The paper's model is as it was. The default's weights now work beside streams that see direction.
    for recipe, wanted in (("default", 100), ("paper", expected["paper"])):
        accuracy = evaluate(tmp_path / "store", tmp_path / recipe, split="all", episodes=500).accuracy
        assert accuracy == pytest.approx(wanted, abs=0.3)


def test_a_clip_takes_two_reads_and_its_record_holds_what_its_arrays_do(store, monkeypatch):
    opened, read, reads = open_store(store), Files.read, []
    clips = [opened[name] for name in opened]
    monkeypatch.setattr(Files, "read", lambda self, *place: reads.append(place) or read(self, *place))
    assert opened["up/2.mp4"].label == "up" and len(reads) == 2
    read_row = FeatureRows.read
    monkeypatch.setattr(FeatureRows, "read", lambda self, row: read_row(self, row, ARRAYS[self.features.kind]))
    for clip in clips:
        assert_same_clip(opened[clip.id], clip)
    assert len(reads) > 12 * len(clips)


def test_a_store_uses_its_newest_tracks_and_a_run_its_own(few, videos, tmp_path, backbone, monkeypatch):
    def run(source):
        return extract(source, tmp_path / "s", backbone=backbone, grid=4)

    source = shutil.copytree(videos, tmp_path / "v")
    (source / "list.csv").write_text("path,label\n" + "".join(f"{p},{p.parent.name}\n" for p in source.glob("*/*.mp4")))
    with monkeypatch.context() as earlier:
        earlier.setattr("tats.extract.trackers.stage.VERSION", 1)
        earlier.setattr("tats.extract.trackers.model.seed_grid", lambda grid: seed_grid(grid) + np.float32(1 / 96))
        old = run(source / "list.csv")
    train(tmp_path / "s", tmp_path / "run", episodes=2)
    before = evaluate(tmp_path / "s", tmp_path / "run", episodes=200).accuracy
    (source / "up/0.mp4").unlink()
    shutil.copy(few / "left/0.mp4", tmp_path / "new.mp4")
    new = run(source / "list.csv")
    assert (new.extracted, new.cached, new.failed, new.features[1]) == (23, 1, [], old.features[1])

    def first_seeds(store):
        return {name[-8:]: round(float(store[name].tracks[0, 0, 0])) for name in store}

    newest = first_seeds(open_store(tmp_path / "s"))
    assert newest.pop("up/0.mp4") == 13 and set(newest.values()) == {12}
    assert summarise_store(tmp_path / "s")["videos"] == 24
    own = open_store_for(tmp_path / "s", tmp_path / "run", read_settings(tmp_path / "run"))
    assert set(first_seeds(own).values()) == {13}
    assert evaluate(tmp_path / "s", tmp_path / "run", episodes=200).accuracy == before
    assert train(tmp_path / "s", tmp_path / "run", episodes=2).resumed_from == 2
    assert predict(tmp_path / "new.mp4", few, tmp_path / "run")[0].label == "left"


def flip_bit(path, position):
    data = bytearray(path.read_bytes())
    data[position] ^= 4
    path.write_bytes(data)


DAMAGE = {
    "deleted": os.remove,
    "emptied": lambda path: os.truncate(path, 0),
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "flipped": lambda path: flip_bit(path, 10),
    "flipped at the end": lambda path: flip_bit(path, -9),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("target", ["tokens-*/segments/*/codes/c.*", "tracks-*/segments/*/path_seconds/c.*"])
def test_a_damaged_shard_is_named_and_restored(own_store, store, videos, backbone, damage, target):
    DAMAGE[damage](next((own_store / "features").glob(target)))
    (found,) = verify_store(own_store).damage
    opened = open_store(own_store)
    assert len(found.ids) == (1 if damage == "flipped" else 8)
    refused = []
    for name in found.ids:  # A clip's record may be whole where the shard's table is not.
        try:
            assert_same_clip(opened[name], open_store(store)[name])
        except DamagedStore as error:
            refused.append(name in str(error))
    assert all(refused) and bool(refused) == (damage != "flipped at the end")
    verify_store(own_store, repair=True)
    assert sorted(open_store(own_store).failed) == list(found.ids)
    assert extract(videos, own_store, backbone=backbone).extracted == len(found.ids)
    assert verify_store(own_store).ok
    assert_same_clips(open_store(own_store), open_store(store))


def test_verify_notices_a_flipped_bit_in_any_file(own_store):
    rng = np.random.default_rng(0)
    kinds = {re.sub("[0-9a-f]{32}(-[0-9a-f]{8})?", "", str(path)): path for path in own_store.rglob("*")}
    for path in (path for path in kinds.values() if path.is_file()):
        position = int(rng.integers(path.stat().st_size))
        flip_bit(path, position)
        try:
            noticed = not verify_store(own_store).ok
        except TatsError:
            noticed = True
        assert noticed, path
        flip_bit(path, position)


@pytest.mark.parametrize(
    "target", ["catalog/*.parquet", "features/tokens-*/index/*.parquet", "features/*/settings.json"]
)
def test_damaged_records_are_restored_through_the_command_line(own_store, store, videos, backbone, target):
    flip_bit(next(own_store.glob(target)), 20)
    with pytest.raises(DamagedStore):
        open_store(own_store)
    assert not tats_json("inspect-store", own_store, "--verify", code=1)["ok"]
    tats("inspect-store", own_store, "--repair")
    extract(videos, own_store, backbone=backbone)
    assert tats_json("inspect-store", own_store, "--verify")["videos"] == 24
    assert_same_clips(open_store(own_store), open_store(store))


def test_a_later_format_is_refused(own_store):
    (own_store / "tats-store.json").write_text('{"format": "tats-store", "version": 2}')
    with pytest.raises(TatsError, match="Upgrade tats"):
        open_store(own_store)


def test_feature_sets_never_mix(few, tmp_path, backbone):
    for options in ({}, {"grid": 4}, {"frames": 3, "grid": 4}):
        extract(few, tmp_path / "s", backbone=backbone, **options)
    with pytest.raises(TatsError, match="several feature sets"):
        open_store(tmp_path / "s")
    assert (open_store(tmp_path / "s", "grid=16")["left/0.mp4"].birth == 0).sum() == 256
    assert (open_store(tmp_path / "s", ["grid=4", "frames=8"])["left/0.mp4"].birth == 0).sum() == 16
    assert open_store(tmp_path / "s", "frames=3")["left/0.mp4"].tokens.shape[0] == 3
    summary = summarise_store(tmp_path / "s")
    assert (summary["videos"], len(summary["feature_sets"])) == (4, 5)


def test_the_merged_index_is_only_a_shortcut(tmp_path):
    files = Files(tmp_path)

    def add(generation, name, error=None):
        index.write_part(files, "index", index.FEATURE_SCHEMA, [{"id": name, "generation": generation, "error": error}])

    def current(**options):
        rows = index.read_table(files, "index", index.FEATURE_SCHEMA, **options).to_pylist()
        return {row["id"]: (row["generation"], row["error"]) for row in rows}

    for number in range(70):
        add(1, str(number))
    add(1, "0", "lost the race")
    current(merge=True)
    (merged,) = (tmp_path / "index-merged").iterdir()
    assert len(pq.read_table(merged)) == 70
    add(2, "1", "newer")
    expected = {str(number): (1, None) for number in range(70)} | {"1": (2, "newer")}
    assert current() == expected
    flip_bit(merged, 50)
    assert current() == expected


def test_an_unfinished_run_of_format_version_1_goes_on(tmp_path):
    shutil.unpack_archive(REPOSITORY / "tests/format_1.zip", tmp_path)
    run = tmp_path / "default"
    settings, (weights, _) = read_settings(run), load_tensors(run / "model.safetensors")
    state = {f"model/{name}": value for name, value in weights.items()} | {"optimiser/0/exp_avg": weights["prior"] * 0}
    facts = {"step": settings.recipe.episodes - 1, "best": None, "last": {}, "metrics_bytes": 0, "scaler": {}}
    save_tensors(run / "state.safetensors", state, facts)
    resumed = train(tmp_path / "store", run, points=settings.recipe.points.points, way=settings.shape.way)
    assert (resumed.resumed_from, resumed.episodes) == (facts["step"], settings.recipe.episodes)
    assert evaluate(tmp_path / "store", run, split="all", episodes=200).accuracy > 90
