# For the examples in Go and Java, and for BouncyCastle.
name: sm4d-interop
channels:
  - conda-forge
  - nodefaults
dependencies:
  - go-nocgo=1.26
  - openjdk=21
  - maven=3.9
