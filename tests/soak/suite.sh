# shellcheck shell=bash disable=SC2154
# A daemon at work while it is killed, starved of disk and cut off.

prepare_soak() {
  need_programs sm4d sm4ctl
  install_python_client
}

# run_soak [DURATION] [OPTION...]
run_soak() {
  prepare_soak
  PYTHONPATH=tests/e2e exec "$toolchain/python/bin/python" tests/soak/soak.py "$@"
}

test_soak() {
  prepare_soak
  "$toolchain/python/bin/python" -m pytest --quiet tests/soak
}
