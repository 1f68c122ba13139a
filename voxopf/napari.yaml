name: voxopf
display_name: voxopf
categories: [Segmentation, Annotation]
contributions:
  commands:
    - id: voxopf.widget
      title: Segment and correct a brain
      python_name: voxopf.napari.widget:SegmentWidget
    - id: voxopf.reader
      title: Open a scan
      python_name: voxopf.napari.layers:get_reader
  widgets:
    - command: voxopf.widget
      display_name: Brain tissues
  readers:
    - command: voxopf.reader
      filename_patterns: ["*.nii", "*.nii.gz", "*.mgz", "*.mgh", "*.mnc", "*.mnc.gz", "*.nrrd"]
