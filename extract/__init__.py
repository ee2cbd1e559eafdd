"""Videos to point tracks, visibility and encoders' tokens, in a store or in memory."""

from tats.checkpoints.text import embed_text
from tats.extract.job import Report, extract
from tats.extract.memory import clip_from_frames
from tats.extract.settings import Execution, Settings
from tats.extract.trackers.queries import track_points

__all__ = ["Execution", "Report", "Settings", "clip_from_frames", "embed_text", "extract", "track_points"]
