# The toolchain and libraries. `./run` installs them into `.toolchain/`.
name: sm4d
channels:
  - conda-forge
dependencies:
  # Build
  - gxx=14
  - cmake=4.4
  - ninja
  - pkg-config
  # Daemon and clients
  - libgrpc=1.83
  - libprotobuf
  - spdlog=1.17
  - libsqlite
  - openssl=3.6
  - cli11
  - nlohmann_json
  - indicators
  - tomlplusplus
  # Tests and benchmarks
  - gtest=1.17
  - gmock=1.17
  - rapidcheck
  - benchmark=1.9
  - libgcrypt=1.12
  - simde
  - python=3.13
  - pytest
  - cryptography
  - hypothesis
  - grpcurl
  # Linters
  - clang-format=22
  - clang-tools=22
  - ruff
  - mypy
  - buf
  - shellcheck
