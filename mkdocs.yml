site_name: dkmeans
site_description: Exact, fast k-means for data that outgrows memory or one machine
theme:
  name: readthedocs
  highlightjs: false # It would be fetched from another site.
nav:
  - index.md
  - inputs.md
  - cubes.md
  - sparse.md
  - choosing-k.md
  - after-the-fit.md
  - plots.md
  - distances-and-shapes.md
  - clusters-and-memory.md
  - faults.md
  - command-line.md
  - stored-format.md
  - migrating.md
  - performance.md
  - how-it-works.md
  - api.md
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
