# The linters.
name: sm4d-lint
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang=22.1.0 # For the compiler's own headers, which clang-tidy needs.
  - clang-tools=22.1.0
  - python=3.13
  - ruff=0.16
  - mypy=1.20
  - buf=1.66
  - shellcheck=0.11
