"""The whole product on generated videos."""

from tats.demo.tour import Demo, run_demo

__all__ = ["Demo", "run_demo"]
