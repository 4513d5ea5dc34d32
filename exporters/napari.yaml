name: streamtrack
display_name: streamtrack
contributions:
  commands:
    - id: streamtrack.read_run
      title: Open a streamtrack run
      python_name: streamtrack_exporters.napari_reader:get_reader
  readers:
    - command: streamtrack.read_run
      filename_patterns: ["*run.json"]  # napari would ask which reader to use for any file that another also matches
      accepts_directories: true
