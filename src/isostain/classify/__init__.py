"""Classifiers of tissue that users teach: of regions and of textures."""
