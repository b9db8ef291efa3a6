"""Opening slide files."""

from .formats import SUFFIXES, slide_name
from .listing import ListedScan, is_slide_folder, list_scans, opening_problem
from .opening import open_slide

__all__ = ["SUFFIXES", "ListedScan", "is_slide_folder", "list_scans", "open_slide", "opening_problem", "slide_name"]
