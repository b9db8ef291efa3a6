"""Membranes and the HER2 grade."""
