name: napari-isostain
