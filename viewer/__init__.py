"""Shows what is cached and what was learnt: the trajectory browser, pictures of a clip, and reports."""

from tats.viewer.clip_picture import render_clip
from tats.viewer.detection_report import report_detector
from tats.viewer.episode_report import report_evaluation
from tats.viewer.page import write_page
from tats.viewer.server import make_server

__all__ = ["make_server", "render_clip", "report_detector", "report_evaluation", "write_page"]
