"""The demo."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from tats.commands.text.detection import detections
from tats.commands.text.lines import command, table

if TYPE_CHECKING:
    from tats.demo import Demo


def demo(result: Demo) -> str:
    rows = [(name, f"{score.accuracy:.1f}% ± {score.ci95:.1f}") for name, score in result.scores.items()]
    return "\n".join(
        [
            "5-way 1-shot accuracy on actions never trained on (chance is 20%):",
            *table(rows),
            "Detected in a new video of a walk and then star jumps, from two examples of four actions:",
            *(f"  {line}" for line in detections(result.detections).splitlines()),
            f"The videos are in {result.videos}. Try next:",
            f"  {command('inspect-store', result.store)}",
            f"  {command('inspect-store', result.store, '--html', Path(result.store).with_name('tracks.html'))}",
            f"  {command('predict', result.new_video, '--examples', result.videos, '--run', result.run)}",
        ]
    )
