# For the completions' tests.
name: sm4d-shells
channels:
  - conda-forge
  - nodefaults
dependencies:
  - fish=4
  - zsh=5.9
