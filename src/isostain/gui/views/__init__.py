"""Each kind of result as napari layers."""
