site_name: skmlp
site_description: Fast, accurate multilayer perceptrons as plain scikit-learn estimators

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

nav:
  - Your first model: index.md
  - Pipelines and searches: pipelines.md
  - Everyday use:
      - Columns: columns.md
      - A better model: best-model.md
      - Intervals and forecasts: uncertainty.md
      - Explanations and constraints: constraints.md
      - Saving and serving: shipping.md
      - Replacing scikit-learn's MLP: from-scikit-learn.md
  - Training:
      - Training methods: methods.md
      - Watching and resuming: watching.md
  - Measurements:
      - Accuracy: accuracy.md
      - Speed, GPUs and clusters: performance.md
      - Limits: limits.md
  - API reference:
      - skmlp: api/skmlp.md
      - Options: api/options.md
      - Callbacks: api/callbacks.md
      - Tools: api/tools.md
  - Development:
      - Contributing: contributing.md
      - Architecture: architecture.md
      - The native engine: native-engine.md

exclude_docs: "*.py"
extra_css: [wide.css]

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: { warnings: false }
            docstring_section_style: list
            extensions: [docs/api/assembled_docstrings.py]
            inherited_members: true
            filters: ["!^_", "!_request$", "!^get_metadata_routing$"]
            show_bases: false
            show_root_heading: true
            show_source: false
