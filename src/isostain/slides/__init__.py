"""Slides of any size: reading, regions, the tile runner and writing."""
