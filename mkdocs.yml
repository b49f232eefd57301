site_name: dkmeans
site_description: Exact, fast k-means for data that outgrows memory or one machine
theme:
  name: readthedocs
  highlightjs: false # It would be fetched from another site.
nav:
  - index.md
  - Jobs:
      - Images and cubes: cubes.md
      - Embeddings: embeddings.md
      - Tables and other inputs: inputs.md
      - Text and sparse rows: sparse.md
      - choosing-k.md
      - after-the-fit.md
      - plots.md
      - distances-and-shapes.md
  - Running it:
      - command-line.md
      - clusters-and-memory.md
      - faults.md
      - migrating.md
  - Reference:
      - api.md
      - stored-format.md
      - performance.md
      - how-it-works.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
