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
  - .ci/site_links.py
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Start here:
      - Tutorial: tutorial.md
      - Installing: install.md
      - Is replab the right tool?: choosing.md
  - How to:
      - Write a study: studies.md
      - Run a Hydra application: applications.md
      - Sweep from Python: python.md
      - Compare results: answers.md
      - Test a claim under a protocol: protocols.md
      - Browse results in MLflow: mlflow.md
      - Write a report: reports.md
      - Send a bundle to a reviewer: bundles.md
      - Run on a cluster: clusters.md
  - Reference:
      - Glossary: glossary.md
      - Commands and keys: usage.md
      - Python names: api.md
      - Protocols: protocol-reference.md
      - How a unit runs: units.md
      - Evidence: evidence.md
      - What a result depends on: inputs.md
      - Statistics: statistics.md
      - Benchmarks: benchmarks.md
  - Our two studies:
      - Running them: our-studies.md
      - Chebyshev results: chebyshev-results.md
      - The fair comparison: fair-results.md
      - Audit of Theorem 2.4: theorem.md
      - Dyck-1 results: dyck-results.md
      - Assumptions and deviations: assumptions.md
      - What depends on the machine: arithmetic.md
      - Chebyshev policies in your own work: extending.md
  - Contributing:
      - Architecture: architecture.md
