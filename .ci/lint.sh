# shellcheck shell=bash disable=SC2154
# The linters. `./run lint` sources this.

install_environment lint .ci/environment.yml
export PATH=$PATH:$toolchain/lint/bin

sources() { git ls-files --cached --others --exclude-standard "$@"; }

say "clang-format, ruff, mypy, buf and shellcheck"
sources '*.cc' '*.h' | xargs clang-format --dry-run --Werror
ruff check --quiet
ruff format --check --quiet
sources '*.py' ':!tests' | xargs mypy
buf lint proto
buf format --diff --exit-code proto
sources | xargs grep --files-with-matches -E '^#(!/usr/bin/env bash| shellcheck)' |
  xargs shellcheck --external-sources
python tools/derive_sbox_circuit.py | diff - cpu/simd/sbox_circuit.h

say "clang-tidy"
install_ipp
configure build-lint -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON
compile build-lint sm4d_generated
python tools/tidy.py build-lint
if install_emulators; then
  configure_arm
  python tools/tidy.py build-arm --only arm/ --target aarch64-conda-linux-gnu
else
  skip "clang-tidy on the Arm code, which needs an x86-64 machine with Debian's apt"
fi
