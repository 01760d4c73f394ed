site_name: ppl
site_description: Bayesian models in PyMC's language, compiled in milliseconds
site_dir: build/site
use_directory_urls: false # so that the pages also open from disk
watch: [CHANGELOG.md, CONTRIBUTING.md]

theme:
  name: material
  font: false # a font would come from another host
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
extra_css: [api/reference.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

hooks: [tools/site/root_pages.py, tools/site/reference.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [tools/site]
          options:
            extensions: [tools/site/reference.py]
            docstring_style: null
            filters: ["!^_"]
            heading_level: 3
            line_length: 10000 # the browser wraps a signature
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Start:
      - installing.md
      - first-model.md
      - gallery.md
      - sampling.md
  - Build a model:
      - modelling.md
      - distributions.md
      - math.md
      - regression.md
      - time-series.md
      - gaussian-processes.md
      - ode.md
      - markov-chains.md
  - Use a fit:
      - diagnostics.md
      - plots.md
      - prediction.md
      - validation.md
  - More on fitting:
      - repairs.md
      - step-methods.md
      - approximations.md
      - long-runs.md
      - backends.md
  - From PyMC:
      - pymc3.md
      - pymc.md
  - API reference:
      - api/models.md
      - api/distributions.md
      - api/math.md
      - api/fitting.md
      - api/results.md
  - About:
      - performance.md
      - limits.md
      - store-format.md
      - CHANGELOG.md
      - architecture.md
      - CONTRIBUTING.md
