"""Reading the outlines that other programs save."""

from .files import OUTLINE_SUFFIXES, OutlineFile, read_outlines

__all__ = ["OUTLINE_SUFFIXES", "OutlineFile", "read_outlines"]
