"""`tats review`: mark events in the browser, see what that suggests, and correct it."""

from tats.viewer.review.serving import review_server

__all__ = ["review_server"]
