site_name: replab
# The site is plain files that open from a folder, and that need no network.
site_dir: .venv/site
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 2
extra_css:
  - site.css
markdown_extensions:
  - fenced_code
  - tables
hooks:
  - .ci/site_hooks.py
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - User's guide:
      - Tutorial: tutorial.md
      - Any program: programs.md
      - A Python function: studies.md
      - A Hydra application: applications.md
      - Logs, and watching a sweep: logs.md
      - When code or data change: inputs.md
      - Compare results: answers.md
      - Examples, curves and ablations: examples.md
      - Test a claim under a protocol: protocols.md
      - Browse results in MLflow: mlflow.md
      - Write a report: reports.md
      - Send a bundle to a reviewer: bundles.md
      - GPUs and clusters: clusters.md
  - Reference:
      - Glossary: glossary.md
      - Installing: install.md
      - Commands and keys: usage.md
      - Python names: api.md
      - Packaged studies: packaged.md
      - Protocols: protocol-reference.md
      - Tables from other tools: csv.md
      - Statistics: statistics.md
      - How a unit runs: units.md
      - Evidence: evidence.md
      - Clusters: cluster-reference.md
      - Benchmarks: benchmarks.md
      - Architecture: architecture.md
  - Our two studies:
      - Running them: our-studies.md
      - Chebyshev results: chebyshev-results.md
      - The fair comparison: fair-results.md
      - Audit of Theorem 2.4: theorem.md
      - Dyck-1 results: dyck-results.md
      - Assumptions and deviations: assumptions.md
      - What depends on the machine: arithmetic.md
      - Chebyshev policies in your own work: extending.md
