"""Scores: stained area, nuclei, membranes and the clinical scales."""
