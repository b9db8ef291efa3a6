"""Classifiers that users teach: of nuclei, regions and textures."""
