site_name: nltfast
site_description: Learning with the polynomial feature transform, without building its matrix
strict: true
theme:
  name: readthedocs
  highlightjs: false

exclude_docs: images/*.py

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            # A docstring may name several arguments on one line, as "X, y".
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            docstring_section_style: list
            filters: ["!^_"]
            show_root_heading: true
            show_source: false

nav:
  - Start: index.md
  - How to:
      - how-to/table.md
      - how-to/forecast.md
      - how-to/tariff.md
      - how-to/batch-job.md
      - how-to/surrogate.md
      - how-to/equation.md
      - how-to/calibration.md
      - how-to/textbook.md
      - how-to/coming-from.md
  - Topics:
      - api.md
      - tables.md
      - sparse.md
      - choosing-q.md
      - losses.md
      - classes.md
      - wide.md
      - groups.md
      - inference.md
      - explaining.md
      - sensitivity.md
      - export.md
      - large-data.md
      - reading-files.md
      - accuracy.md
      - performance.md
  - reference.md
  - Inside:
      - architecture.md
      - numerics.md
      - growth.md
      - file-formats.md
