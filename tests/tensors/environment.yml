# For the tests of sm4d.tensors, and its benchmark.
name: sm4d-tensors
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - pip
  - pytorch-cpu
  - nomkl
  - numpy
  - ml_dtypes
  - safetensors
  - transformers
  - pytest=9
  - cryptography=50
  - hypothesis=6
