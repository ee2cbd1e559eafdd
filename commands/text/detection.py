"""Detectors, and what they find."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tats.commands.text.lines import command, table, written
from tats.commands.text.scores import uncovered
from tats.runtime.progress import plain

if TYPE_CHECKING:
    from tats.stad.answers import Detections
    from tats.stad.training import DetectorTraining


def detector_training(result: DetectorTraining) -> str:
    unseen = [f"DETR finds nobody in {result.tubes_without_person} annotated tubes, which teach nothing."]
    return "\n".join(
        [
            f"{'Already trained' if result.already_trained else 'Trained'}: the {result.recipe} detector, "
            f"{len(result.labels)} classes, {result.videos} videos ({result.seconds:.0f} s).",
            *uncovered(vars(result), "They are left out", "They are used as far as they go"),
            *(unseen if result.tubes_without_person else []),
            f"Next: {command('stad', 'eval', '--store', result.store, '--run', result.run)}",
        ]
    )


def detections(found: Detections) -> str:
    rows = [
        (
            tube.video,
            tube.actor or "",
            f"{tube.start:.2f}-{tube.end:.2f}",
            tube.label,
            f"{tube.score:.2f}",
            "{:.0f},{:.0f} to {:.0f},{:.0f}".format(*tube.boxes[0]),
        )
        for tube in found.tubes
    ]
    nothing = [] if found.failed else ["No action found. A lower --min-score shows less likely ones."]
    return "\n".join(
        [
            *(
                table([("video", "actor", "seconds", "label", "score", "first box"), *rows], indent="")
                if rows
                else nothing
            ),
            *([f'"None of these" is a score below {found.threshold:g}.'] if rows and found.threshold else []),
            *(plain(f"{failure['video']} cannot be read: {failure['error']}") for failure in found.failed),
            *([written(vars(found))] if found.written else []),
        ]
    )
