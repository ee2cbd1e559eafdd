"""The demo."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from tats.commands.text.detection import detections
from tats.commands.text.lines import command, table
from tats.commands.text.recognition import live_event, predictions

if TYPE_CHECKING:
    from tats.demo import Demo


def demo(result: Demo) -> str:
    rows = [(name, f"{score.accuracy:.1f}% ± {score.ci95:.1f}") for name, score in result.scores.items()]
    film = Path(result.store).with_name("events.mp4")
    return "\n".join(
        [
            "From three examples each of bow, squat, star, walk and wave:",
            "A new clip of a wave:",
            *(f"  {line}" for line in predictions([result.prediction]).splitlines()),
            "Events in a recording of a wave (2 to 6 s), star jumps (8 to 11) and a bow (11 to 13):",
            *(f"  {live_event(event)}" for event in result.events),
            "Who does what in a video of a walk and then star jumps:",
            *(f"  {line}" for line in detections(result.detections).splitlines()),
            "5-way 1-shot accuracy on actions never trained on (chance is 20%):",
            *table(rows),
            f"The videos are in {result.videos}. Try next:",
            f"  {command('events', result.recording, '--model', result.model, '--render', film)}",
            f"  {command('inspect-store', result.store, '--html', Path(result.store).with_name('tracks.html'))}",
            f"  {command('predict', result.new_video, '--examples', result.videos, '--run', result.run)}",
        ]
    )
