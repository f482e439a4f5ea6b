site_name: tenreg
site_description: Convex regularized tensor regression with certified fits
strict: true
# Plain .html links work from a folder as well as from a server.
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
hooks: [docs/hooks.py]
watch: [README.md, CHANGELOG.md, src]

nav:
  - Start: index.md
  - Arrays:
      - Images, spectra and EEG: studies.md
      - Tests, intervals and evaluation: inference.md
      - Choosing a penalty: penalties.md
      - Counts, survival and outliers: losses.md
      - Tuning and accuracy: choosing.md
  - Series and tables:
      - Macro panels: forecasting.md
      - Ratings and long tables: long-tables.md
  - Files and commands:
      - Command line: command-line.md
      - Data files: files.md
      - Model files: model-files.md
      - Plots and reports: plots.md
      - Sample data: datasets.md
  - Scale:
      - Large data: large-data.md
      - Speed: speed.md
      - Benchmark method: benchmarks.md
  - The paper:
      - Results: paper-results.md
      - Theory: theory.md
      - Corrections: paper-corrections.md
  - API reference:
      - Estimators: api/estimators.md
      - Penalties: api/penalties.md
      - Data and files: api/data.md
      - Plots: api/plot.md
      - Theory and experiments: api/theory.md
  - Architecture: architecture.md
  - Changes: changelog.md

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
extra_css: [style.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_", "^__call__$"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false
            show_symbol_type_toc: true
