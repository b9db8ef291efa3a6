"""Drawn slides to try the plugin on."""

from .arrays import demo_slides
from .samples import marker_samples

__all__ = ["demo_slides", "marker_samples"]
