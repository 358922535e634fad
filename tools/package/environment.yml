# For `./run package`.
name: sm4d-package
channels:
  - conda-forge
  - nodefaults
dependencies:
  - patchelf=0.19
