"""The format is as documented, and damage is never read as data."""

import json
import os
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from clips import REPOSITORY, assert_same_clips, tats, tats_json
from tats.errors import DamagedStore, TatsError
from tats.extract import extract
from tats.store import index, open_store, summarise_store, verify_store
from tats.store.arrays import ARRAYS
from tats.store.files import Files
from tats.train import evaluate

SCHEMA = (REPOSITORY / "store_schema.md").read_text()


def test_the_schemas_own_reader_reads_a_store_without_tats(store, tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", SCHEMA, re.DOTALL)
    call = f"np.savez('out.npz', **read_clip(Path({str(store)!r}), 'up/2.mp4')); assert 'tats' not in sys.modules"
    subprocess.run([sys.executable, "-c", f"import sys\n{code}\n{call}"], check=True, cwd=tmp_path)
    got, clip = np.load(tmp_path / "out.npz"), open_store(store)["up/2.mp4"]
    for name in ("tracks", "visible", "tokens", "frame_indices"):
        np.testing.assert_array_equal(got[name], getattr(clip, name))


def test_the_schema_names_every_array_and_column():
    names = [*index.CATALOG_SCHEMA.names, *index.FEATURE_SCHEMA.names, *ARRAYS["tracks"], *ARRAYS["tokens"]]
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
    shutil.unpack_archive(Path(__file__).with_name("format_1.zip"), tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    store = open_store(tmp_path / "store")
    assert verify_store(tmp_path / "store").ok and store.ids == expected["ids"]
    assert sum(float(np.abs(store[name].tokens).sum()) for name in store) == pytest.approx(expected["tokens"])
    assert sum(float(store[name].tracks.sum()) for name in store) == pytest.approx(expected["tracks"])
    for recipe in ("default", "paper"):
        accuracy = evaluate(tmp_path / "store", tmp_path / recipe, split="all", episodes=500).accuracy
        assert accuracy == pytest.approx(expected[recipe], abs=5)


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
@pytest.mark.parametrize("target", ["tokens-*/segments/*/codes/c.*", "tracks-*/segments/*/visible/c.*"])
def test_a_damaged_shard_is_named_and_restored(own_store, store, videos, backbone, damage, target):
    DAMAGE[damage](next((own_store / "features").glob(target)))
    (found,) = verify_store(own_store).damage
    opened = open_store(own_store)
    assert len(found.ids) == (1 if damage == "flipped" else 8)
    for name in found.ids:
        with pytest.raises(DamagedStore, match=name):
            opened[name]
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
