# The cross compiler for 64-bit Arm, and llvm-mca for its speed estimates.
name: sm4d-arm
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_impl_linux-aarch64=14
  - llvm-tools=22
