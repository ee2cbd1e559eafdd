"""Videos to point tracks, visibility and DINOv2 tokens in a store."""

from tats.extract.job import Report, extract
from tats.extract.settings import Execution, Settings
from tats.extract.trackers import track_points

__all__ = ["Execution", "Report", "Settings", "extract", "track_points"]
