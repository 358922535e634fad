# For the example in Go, and a recent Java for BouncyCastle, JMH and the linters.
name: sm4d-interop
channels:
  - conda-forge
  - nodefaults
dependencies:
  - go-nocgo=1.26
  - openjdk=21
