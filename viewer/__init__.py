"""Shows what is cached and what was learnt: the trajectory browser, pictures of a clip, and reports."""

from tats.viewer.browser.clip_picture import render_clip
from tats.viewer.browser.page import write_page
from tats.viewer.browser.serving import make_server
from tats.viewer.reports.detection import report_detector
from tats.viewer.reports.episodes import report_evaluation

__all__ = ["make_server", "render_clip", "report_detector", "report_evaluation", "write_page"]
