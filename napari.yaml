name: napari-isostain
display_name: IsoStain
schema_version: 0.2.1
categories: [Image Processing, Measurement, IO, Visualization]
contributions:
  commands:
    - {id: napari-isostain.read, title: Open a slide, python_name: "isostain.gui.reader:get_reader"}
    - {id: napari-isostain.read_outlines, title: Open outlines, python_name: "isostain.gui.reader:get_outline_reader"}
    - {id: napari-isostain.write_lossless, title: Write a lossless pyramid, python_name: "isostain.gui.writers:write_lossless"}
    - {id: napari-isostain.write_ome_jpeg, title: Write a JPEG OME-TIFF, python_name: "isostain.gui.writers:write_jpeg"}
    - {id: napari-isostain.write_tiff_jpeg, title: Write a JPEG TIFF, python_name: "isostain.gui.writers:write_jpeg"}
    - {id: napari-isostain.demo, title: Two control TMAs, python_name: "isostain.gui.reader:demo_layers"}
    - {id: napari-isostain.ki67_samples, title: Drawn Ki67 cases, python_name: "isostain.gui.reader:ki67_layers"}
    - {id: napari-isostain.her2_samples, title: Drawn HER2 cases, python_name: "isostain.gui.reader:her2_layers"}
    - {id: napari-isostain.workspace, title: Workspace, python_name: "isostain.gui.workspace.menu:PageEntry"}
    - {id: napari-isostain.normalise, title: Normalise, python_name: "isostain.gui.panels.normalise:NormalisePanel"}
    - {id: napari-isostain.vectors, title: Stain vectors, python_name: "isostain.gui.panels.vectors:VectorsPanel"}
    - {id: napari-isostain.darkness, title: Staining darkness, python_name: "isostain.gui.panels.darkness:DarknessPanel"}
    - {id: napari-isostain.study, title: Study, python_name: "isostain.gui.workspace.menu:StudyEntry"}
    - {id: napari-isostain.qc, title: Batch QC, python_name: "isostain.gui.panels.qc:QCPanel"}
    - {id: napari-isostain.cores, title: TMA cores, python_name: "isostain.gui.workspace.menu:CoresEntry"}
    - {id: napari-isostain.area, title: Area scores, python_name: "isostain.gui.workspace.menu:AreaEntry"}
    - {id: napari-isostain.cells, title: Cells, python_name: "isostain.gui.workspace.menu:CellsEntry"}
    - {id: napari-isostain.her2, title: HER2, python_name: "isostain.gui.workspace.menu:Her2Entry"}
    - {id: napari-isostain.teach, title: Teach, python_name: "isostain.gui.workspace.menu:TeachEntry"}
    - {id: napari-isostain.focus, title: Focus, python_name: "isostain.gui.workspace.menu:FocusEntry"}
  readers:
    - command: napari-isostain.read
      accepts_directories: true
      filename_patterns: ["*.svs", "*.tif", "*.tiff", "*.btf", "*.tf2", "*.tf8", "*.qptiff", "*.ndpi", "*.mrxs", "*.scn",
        "*.bif", "*.dcm", "*.vms", "*.vmu", "*.svslide", "*.dicom", "*.czi", "*.zarr", "*.png", "*.jpg", "*.jpeg",
        "*.bmp", "*.jp2", "*.j2k", "*.webp"]
    - command: napari-isostain.read_outlines
      filename_patterns: ["*.geojson", "*.json", "*.xml", "*.annotations", "*.ndpa", "*.roi", "*.zip", "*.gz"]
  # Lossless comes first: napari takes the first writer that fits when none is chosen.
  writers:
    - {command: napari-isostain.write_lossless, display_name: Lossless pyramid, layer_types: [image], filename_extensions: [.ome.tif, .tif, .ome.zarr]}
    - {command: napari-isostain.write_ome_jpeg, display_name: JPEG pyramid for QuPath, layer_types: [image], filename_extensions: [.ome.tif]}
    - {command: napari-isostain.write_tiff_jpeg, display_name: JPEG pyramid for OpenSlide, layer_types: [image], filename_extensions: [.tif]}
  sample_data:
    - {command: napari-isostain.demo, key: control-tmas, display_name: Two control TMAs}
    - {command: napari-isostain.ki67_samples, key: ki67-cases, display_name: Drawn Ki67 cases}
    - {command: napari-isostain.her2_samples, key: her2-cases, display_name: Drawn HER2 cases}
  widgets:
    - {command: napari-isostain.workspace, display_name: Workspace}
    - {command: napari-isostain.study, display_name: Study}
    - {command: napari-isostain.qc, display_name: Batch QC}
    - {command: napari-isostain.cores, display_name: TMA cores}
    - {command: napari-isostain.focus, display_name: Focus}
    - {command: napari-isostain.area, display_name: Area scores}
    - {command: napari-isostain.teach, display_name: Teach}
    - {command: napari-isostain.cells, display_name: Cells}
    - {command: napari-isostain.her2, display_name: HER2}
    - {command: napari-isostain.normalise, display_name: Normalise}
    - {command: napari-isostain.vectors, display_name: Stain vectors}
    - {command: napari-isostain.darkness, display_name: Staining darkness}
