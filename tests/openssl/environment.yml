# The newest OpenSSL. gRPC does not solve beside it.
name: sm4d-openssl
channels:
  - conda-forge
  - nodefaults
dependencies:
  - openssl=4.0
