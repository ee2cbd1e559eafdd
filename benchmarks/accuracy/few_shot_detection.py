"""What `stad detect --examples` scores: on JHMDB's test videos, on mosaics of them, and where people cross."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from benchmarks.data.mosaics import Mosaics, compose, crossings, write_examples
from benchmarks.data.suite import JHMDB_TEST
from tats.predict import Recognizer
from tats.predict.fitting import ExampleSet
from tats.sources import ClipSource, Source
from tats.stad import extract_queries
from tats.stad.annotations.truth import read_truth
from tats.stad.detectors.detector import cached_windows
from tats.stad.detectors.few_shot import FewShotDetector
from tats.stad.metrics.scoring import score_tubes
from tats.stad.tubes.trimming import FOR_SCORING, Trim
from tats.stad.tubes.tube import Tube, box_iou
from tats.store import Store, layout, open_queries

SCENES = ("jhmdb", "mosaics", "crossings")
_DRAWS, _POOL, _MOSAICS, _CROSSINGS = 10, 10, 24, 12


def _frames_together(first: Tube, second: Tube) -> int:
    """On which their boxes overlap by half."""
    frames = np.intersect1d(first.frames, second.frames * (first.video == second.video))
    return int((box_iou(first.at(frames), second.at(frames)) >= 0.5).sum())


def idf1(tracks: Sequence[Tube], truth: Sequence[Tube]) -> float:
    """Tracks that never meet an annotated actor are of other people, and are left out."""
    together = np.array([[_frames_together(track, actor) for actor in truth] for track in tracks])
    found = sum(len(track.frames) for track, row in zip(tracks, together, strict=True) if row.any())
    right = together[linear_sum_assignment(together, maximize=True)].sum()
    return float(200 * right / (found + sum(len(actor.frames) for actor in truth)))


def labelled_share(tubes: Sequence[Tube], actors: Sequence[Tube]) -> float:
    """The percentage of actors that some tube lies on for a quarter of their time."""
    return 100 * float(
        np.mean([any(4 * _frames_together(one, actor) >= len(actor.frames) for one in tubes) for actor in actors])
    )


def _drawn(pool: Recognizer, shots: int, seed: int) -> Recognizer:
    known, rng = pool.knowledge, np.random.default_rng(seed)
    labels = np.array([example.label for example in known.examples])
    kept = np.concatenate([rng.permutation(np.flatnonzero(labels == label))[:shots] for label in known.shown])
    assert known.vectors is not None and known.motion is not None
    examples = [known.examples[place] for place in kept]
    return Recognizer(replace(known, examples=examples, vectors=known.vectors[kept], motion=known.motion[kept]))


def _figures(pool: Recognizer, scenes: Mosaics, store: Path, every: str, root: Path) -> Iterator[tuple[str, str]]:
    clips = [ClipSource(str(video.relative_to(root).with_suffix("")), str(video.absolute())) for video in scenes.videos]
    report = extract_queries(
        Source(str(root), tuple(clips)), store, backbone="dinov2-small", every=every, progress=True
    )
    queries, detector = open_queries(store, report.features), FewShotDetector(pool)
    tokens = Store(queries.files, *layout.choose_pair(queries.files, report.features), windows=True)
    seen = [detector.follow(cached_windows(queries, tokens, clip.id)) for clip in clips]
    tracks = [
        Tube(clip.id, "", one.frames, one.boxes) for clip, some in zip(clips, seen, strict=True) for one in some.tracks
    ]
    yield "IDF1", f"{idf1(tracks, [*scenes.truth.tubes, *scenes.bystanders]):.1f}"
    close_ups = [list(detector.close_ups(*video)) for video in zip(clips, seen, strict=True) if scenes.truth.tubes]
    for shots in (1, 5) if close_ups else ():
        scores = []
        for one in (FewShotDetector(_drawn(pool, shots, seed)) for seed in range(_DRAWS)):
            ranked, shown = (
                [
                    tube
                    for clip, own, some in zip(clips, close_ups, seen, strict=True)
                    for tube in one.labelled(clip.id, own, trim, some.fps)
                ]
                for trim in (FOR_SCORING, Trim(one.least_score, best_only=True))
            )
            scores.append(score_tubes(ranked, scenes.truth).means)
            scores[-1]["video_map@0.5 of the default answers"] = score_tubes(shown, scenes.truth).means["video_map@0.5"]
            scores[-1]["actors labelled by default"] = labelled_share(shown, scenes.truth.tubes)
            scores[-1] |= (
                {"bystanders labelled by default": labelled_share(shown, scenes.bystanders)}
                if scenes.bystanders
                else {}
            )
        yield from ((f"{shots}-shot {name}", figure) for name, figure in spread(scores).items())


def few_shot_detection(
    jhmdb: Path, folder: Path, parts: Sequence[str], every: str
) -> Iterator[tuple[str, dict[str, str]]]:
    """Among all ten test classes at once. The draws of examples are from 10 training videos of each."""
    folder.mkdir(parents=True, exist_ok=True)
    examples = write_examples(jhmdb, folder / "examples.csv", _POOL, seed=0)
    pool, known = Recognizer(ExampleSet.read(examples).for_clips(progress=True)), read_truth(jhmdb / "JHMDB-GT.pkl")
    tubes = [tube for tube in known.tubes if tube.label in JHMDB_TEST and tube.video in known.test_videos]
    names = {tube.video for tube in tubes}
    plain = Mosaics(
        [jhmdb / f"{name}.avi" for name in sorted(names)], replace(known, test_videos=names, tubes=tubes), []
    )
    for part in parts:
        root = jhmdb if part == "jhmdb" else folder / part
        scenes = (
            compose(jhmdb, root, _MOSAICS)
            if part == "mosaics"
            else crossings(jhmdb, root, _CROSSINGS)
            if part == "crossings"
            else plain
        )
        yield part, dict(_figures(pool, scenes, folder / f"{part}-store", every, root))


def spread(scores: list[dict[str, float]]) -> dict[str, str]:
    columns = {key: [score[key] for score in scores] for key in scores[0]}
    return {key: f"{np.mean(row):.1f} ± {np.std(row, ddof=min(1, len(row) - 1)):.1f}" for key, row in columns.items()}
