"""Matplotlib figures, drawn the same for the panels and the report."""
