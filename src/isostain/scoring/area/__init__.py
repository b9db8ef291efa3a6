"""The labelling index and the quick score."""
