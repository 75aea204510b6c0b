site_name: batten
site_description: Regression beyond straight lines, from R's formulas.
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: "*.py"
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3
nav:
  - A first model: index.md
  - Guide:
      - Which method: methods.md
      - Formulas and terms: formulas.md
      - Families: families.md
      - Inference and checks: inference.md
      - Tuning and selection: tuning.md
      - Large data: large-data.md
      - The command line and files: command-line.md
      - Extending batten: extending.md
      - Coming from R: from-r.md
      - Coming from pyGAM: from-pygam.md
  - Examples:
      - examples/wage.md
      - examples/auto.md
      - examples/boston.md
      - examples/college.md
      - examples/backfitting.md
      - examples/default.md
      - examples/bikeshare.md
      - examples/model_basics.md
      - examples/ozone.md
  - Reference:
      - API: api.md
      - Model files: model-files.md
      - Limits: limits.md
      - Benchmarks: benchmarks.md
      - Architecture: architecture.md
