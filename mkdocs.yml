site_name: training-dynamics
strict: true
use_directory_urls: false # so that the site also works from a folder
theme:
  name: material
  font: false
  features: [content.code.copy]
exclude_docs: hooks.py
hooks: [docs/hooks.py]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 2
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            separate_signature: true
            show_signature_annotations: true
            signature_crossrefs: true
            merge_init_into_class: true
            members_order: source
            filters: ["!^_"]
nav:
  - Home: index.md
  - concepts.md
  - losses.md
  - fixed-points.md
  - stability.md
  - methods.md
  - runs.md
  - explorer.md
  - past-the-bound.md
  - data-files.md
  - curvature.md
  - pytorch.md
  - command.md
  - extending.md
  - scaling-out.md
  - speed.md
  - limits.md
  - architecture.md
  - API reference: [api/symbolic.md, api/integrators.md, api/dynamics.md, api/results.md]
