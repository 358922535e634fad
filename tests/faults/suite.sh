# shellcheck shell=bash disable=SC2154
# Jobs on local folders, failed at every write, sync and rename in turn.

test_faults() {
  need_programs sm4d sm4ctl
  install_python_client
  "$toolchain/python/bin/python" -m pytest --quiet tests/faults
}
