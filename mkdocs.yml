# The manual as a site: `python docs/site/build.py` gathers the pages, and builds them with Zensical.
site_name: streamtrack
site_description: Cell lineages while the microscope is still acquiring
docs_dir: build/pages
site_dir: build/site
use_directory_urls: false  # so that the built pages also open straight from the disk

theme:
  font: false  # the pages load nothing from elsewhere
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: {warn_missing_types: false}
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false

nav:
  - Home: index.md
  - Getting started: [install.md, tutorial.md, glossary.md]
  - Tracking: [tracking.md, quality.md, files.md, zarr.md, settings.md, faults.md]
  - At the microscope: [micro-manager.md, camera-code.md, events.md]
  - Results: [review.md, report.md, analysis.md, results.md, exports.md]
  - Your own cells: [own-segmenter.md, own-detections.md, annotating.md, training.md, evaluation.md, ctmc.md]
  - Python and computing: [python.md, gpu.md, cluster.md]
  - Reference: [commands.md, api.md, CHANGELOG.md]
  - Background:
      - method.md
      - paper-method.md
      - model-card.md
      - accuracy.md
      - performance.md
      - run-format.md
      - architecture.md
      - contributing.md
