"""The napari plugin: reader, writers, layers and panels."""
