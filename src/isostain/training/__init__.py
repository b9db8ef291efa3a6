"""Restaining of openly licensed tissue as IHC, and the training of the cell network on it."""
