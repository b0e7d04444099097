site_name: trig-mpc
site_description: Learning MPC for do-mpc, with error-bound tubes
theme:
  name: readthedocs
nav:
  - Start: index.md
  - Wrapping a controller: controller.md
  - Tubes and margins: tubes.md
  - The learner: learner.md
  - The learned term in your own model: casadi.md
  - Plots: plots.md
  - Examples: examples.md
  - Troubleshooting: troubleshooting.md
  - Files and limits: storage.md
  - How the controller works: method.md
  - Guarantees: guarantees.md
  - Theory and its corrections: theory.md
  - Benchmarks: benchmarks.md
  - API reference: api.md
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options:
              warn_unknown_params: false
              warn_missing_types: false
            heading_level: 3
            inherited_members: true
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
