"""A researcher's own model: the dataset, the sampler, the recipe protocol, and comparing two runs."""

import re
import runpy
import shlex
import shutil
import sys

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, default_collate

from clips import REPOSITORY
from tats import cli
from tats.errors import TatsError
from tats.models.points.selection import USUAL_POINTS
from tats.predict import predict
from tats.sources.origins import Origins
from tats.store import open_store
from tats.train import EpisodeSampler, TatDataset, evaluate, scoring, train, trainer
from tats.train.data.episodes import Pool, draw_episodes
from tats.train.evaluation import examine
from tats.train.interval import difference
from tats.train.run import new_model
from tats.train.runs.checkpoints import load_tensors
from tats.train.settings import EpisodeShape

OTAM = {"recipe": "otam:Otam", "points": 16, "selection": "motion"}


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new) + "# Another size, or Python would trust its bytecode.\n")
    sys.modules.pop("otam", None)


def test_an_item_holds_the_tokens_under_its_points(store):
    dataset = TatDataset(store, points=1024)
    item, clip = dataset[5], open_store(store)["dive/1.mp4"]
    assert (item["id"], dataset.classes[item["label"]], item["tokens"].shape) == (clip.id, "dive", (8, 1024, 32))
    assert item["live"].sum(dim=1).tolist() == [(clip.birth <= frame).sum() for frame in range(8)]
    assert item["visible"].sum() == clip.visible.sum() and not item["tokens"][~item["live"]].any()
    frames, points = item["live"].nonzero().T
    cols, rows = (item["xy"][frames, points] * 16).long().clamp(0, 15).T
    np.testing.assert_array_equal(item["tokens"][frames, points], clip.tokens[frames, rows, cols])
    grid = TatDataset(store, points=0)[5]
    assert (
        grid["xy"][0, 18].tolist() == [2.5 / 16, 1.5 / 16]
        and (grid["tokens"][3, 18].numpy() == clip.tokens[3, 1, 2]).all()
    )


def test_batches_are_as_pytorch_would_stack_them(store):
    def halved(items):
        items[0]["tokens"] = items[0]["tokens"] / 2
        return default_collate(items)

    dataset = TatDataset(store, points=8)
    wanted = default_collate([dataset[number] for number in range(3)])
    for options in ({}, {"num_workers": 1}):
        batch = next(iter(DataLoader(dataset, batch_sampler=[[0, 1, 2]], **options)))
        assert batch["id"] == wanted["id"] and all(
            torch.equal(batch[key], wanted[key]) for key in batch.keys() - {"id"}
        )
    changed = next(iter(DataLoader(dataset, batch_size=3, collate_fn=halved)))["tokens"]
    assert torch.equal(changed[0], wanted["tokens"][0] / 2) and torch.equal(changed[1:], wanted["tokens"][1:])
    assert torch.equal(default_collate(dataset.__getitems__([0, 1, 2])[::-1])["tokens"], wanted["tokens"].flip(0))


def test_the_sampler_and_a_recipe_get_the_episodes_and_points_of_the_papers_model(store, otam, monkeypatch):
    given, load = [], trainer.load_batches
    monkeypatch.setattr(trainer, "load_batches", lambda *a: (given.append(one) or one for one in load(*a)))
    for recipe in ("paper", "otam:Otam"):
        train(store, recipe[:4], recipe=recipe, episodes=2, points=8, seed=3, split_seed=1)
    dataset = TatDataset(store, points=8)
    sampler = EpisodeSampler(dataset, "train", queries=6, episodes=2, seed=3, split_seed=1)
    for papers, own, batch in zip(given[:2], given[2:], DataLoader(dataset, batch_sampler=sampler), strict=True):
        assert torch.equal(papers.tokens() * papers.live[..., None], batch["tokens"])
        assert all(torch.equal(tensor, batch[key]) for key, tensor in own.as_dict().items())

    tested = examine(store, "otam", recipe="otam:Otam", baseline="pape", untrained=False, shot=2, episodes=30, seed=7)
    sampler = EpisodeSampler(dataset, shot=2, episodes=30, seed=7, split_seed=1)
    ids = [[dataset.store.ids[number] for number in episode] for episode in sampler]
    assert ids == np.array(tested.pool.ids)[tested.episodes.clips].tolist()
    gain, papers = tested.result.difference, evaluate(store, "pape", untrained=False, shot=2, episodes=30, seed=7)
    assert gain.baseline_accuracy == papers.accuracy != tested.result.accuracy
    assert gain.points == pytest.approx(tested.result.accuracy - papers.accuracy, abs=0.02)

    # The user's own loop gives each query the class that `eval` gives it.
    model = sys.modules["otam"].Otam(32, 8).eval()
    weights = torch.nn.ModuleDict({"module": model})
    weights.load_state_dict(load_tensors(otam.parent / "otam/model.safetensors")[0])
    for episode, batch in zip(range(5), DataLoader(dataset, batch_sampler=sampler), strict=False):
        supports, queries = model.embed(batch)[None].split([6, 3], dim=1)
        slots = model.score(queries, supports.unflatten(1, (3, 2)))[0].argmax(dim=1)
        assert tested.episodes.classes[episode, slots].tolist() == tested.score.guesses[episode, :, 0].tolist()


def test_the_page_runs_and_its_model_learns(store, otam, capsys, monkeypatch):
    shutil.copytree(store, "stores/mine")
    page = (REPOSITORY / "docs/own-model.md").read_text()
    for line in re.findall(r"^tats ((?:train|eval) .*)", page, re.MULTILINE):
        cli.commands.main(shlex.split(line), standalone_mode=False)
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    said = capsys.readouterr().out
    assert "--run runs/otam --recipe otam:Otam" in said and "Difference from runs/paper" in said
    assert (
        "torch.Size([2, 8, 256, 32])" in said
        and "Difference from no training" in (otam.parent / "otam.html").read_text()
    )
    options = {"recipe": "otam:Otam", "split": "all", "episodes": 300, "untrained": False}
    trained = evaluate(store, "runs/otam", **options)
    before = evaluate(store, points=32, selection="motion", **options)
    assert trained.accuracy > before.accuracy + 5 and before.caveats == [
        "otam:Otam is scored with its initial weights."
    ]
    monkeypatch.setattr(scoring, "_MOST_HELD_BYTES", 0)
    assert evaluate(store, "runs/otam", **options).per_class == trained.per_class


def test_the_examples_alignment_minds_order(otam):
    align = runpy.run_path(otam)["align"]
    cost = 1 - torch.eye(4)
    assert align(cost) == pytest.approx(0, abs=0.01) and align(cost.flip(0)) > 2.5
    assert align(cost[:, [1, 1, 2, 2]]) == pytest.approx(0, abs=0.01)  # A part of it, slowed down.


def test_reading_a_run_imports_nothing_and_an_edit_is_noticed(store, videos, otam):
    train(store, "run", episodes=1, **OTAM)
    edit(otam, "20 *", "10 *")
    for read in (
        lambda: evaluate(store, "run"),
        lambda: evaluate(store, "run", recipe="default"),
        lambda: evaluate(store, baseline="run"),
        lambda: predict(videos / "up/0.mp4", videos, run="run"),
        lambda: new_model(open_store(store).tokens, (), (), "otam:Otam", USUAL_POINTS, 3, 64),
    ):
        with pytest.raises(TatsError, match=r"the model 'otam:Otam'.*name it with --recipe"):
            read()
    with pytest.raises(TatsError, match="recipe = otam:Otam, not default"):
        train(store, "run")
    assert "otam" not in sys.modules
    with pytest.raises(TatsError, match="other code"):
        train(store, "run", episodes=1, **OTAM)
    options = {"recipe": "otam:Otam", "episodes": 5, "untrained": False}
    assert "has changed since" in evaluate(store, "run", **options).caveats[0]
    with pytest.raises(TatsError, match="--recipe is paper, but no run"):
        evaluate(store, "run", recipe=["otam:Otam", "paper"])
    edit(otam, "128", "64")
    with pytest.raises(TatsError, match="does not fit otam:Otam as it is now"):
        evaluate(store, "run", **options)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("class Otam", "class Other", "Cannot load --recipe otam:Otam"),
        ("(nn.Module)", "", "not a subclass"),
        ("def score", "def compare", "has no method score"),
        ("channels, frames", "channels", "cannot be made from"),
        ("1e-3, 0.05", "'1e-3', 0.05", "learning_rate of otam:Otam is '1e-3'"),
        ("dim=-1)  # [B", "dim=-1), 0  # [B", "embed of otam:Otam returned a tuple"),
        (".mean(dim=3)", "", r"score of otam:Otam returned \[1, 3, 2, 1\].*here \[1, 3, 2\]"),
        ("\n\n    def embed", "\n        self.requires_grad_(False)\n\n    def embed", "no parameters to train"),
    ],
)
def test_a_faulty_model_gets_one_message_and_no_run(store, otam, old, new, message):
    edit(otam, old, new)
    with pytest.raises(TatsError, match=message):
        train(store, "run", **OTAM)
    assert not (otam.parent / "run").exists()


def test_scores_that_are_not_numbers_are_refused_and_tied_weights_are_saved(store, otam):
    edit(otam, "\n\n    def embed", "\n        self.tied = self.move\n\n    def embed")
    assert train(store, "tied", episodes=1, **OTAM).episodes == 1
    edit(otam, "cost = 1 -", "cost = torch.nan -")
    with pytest.raises(TatsError, match=r"The loss is nan at step 1\. Check otam:Otam"):
        train(store, "run", **OTAM)
    with pytest.raises(TatsError, match="not numbers"):
        evaluate(store, episodes=5, **OTAM)


def test_the_interval_of_a_difference_covers_what_other_clips_would_give():
    """Classes are clouds of points. Both models take the nearest support point, and one of them sees it blurred."""
    rng = np.random.default_rng(0)

    def trial(size, count):
        points, whole = np.repeat(1.5 * np.eye(5), size, axis=0) + rng.normal(size=(5 * size, 5)), [None] * (5 * size)
        pool = Pool(list("abcde"), whole, np.full(5, size), Origins.of(range(1, 5 * size + 1), whole, whole))
        drawn, guesses = draw_episodes(pool, EpisodeShape(way=5, shot=1), count, rng), []
        for seen in (points, points + 0.7 * rng.normal(size=points.shape)):
            nearest = np.linalg.norm(seen[drawn.query] - seen[drawn.support].swapaxes(1, 2), axis=3).argmin(axis=2)
            guesses.append(np.take_along_axis(drawn.classes, nearest, axis=1)[..., None])
        gain = difference(pool, drawn, *guesses, None)
        return gain.points, *gain.clips_interval

    truth, (points, low, high) = trial(2000, 10_000)[0], np.transpose([trial(10, 500) for _ in range(100)])
    assert truth > 3 and ((low <= truth) & (truth <= high)).mean() >= 0.93
    assert np.mean(high - low) < 1.6 * (2 * 1.96 * points.std())
