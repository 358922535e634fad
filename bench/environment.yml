# The peer of `sm4bench service`'s batch cases.
name: sm4d-vault
channels:
  - conda-forge
  - nodefaults
dependencies:
  - vault=2.0
