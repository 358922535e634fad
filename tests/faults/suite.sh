# shellcheck shell=bash disable=SC2154
# Jobs on local folders, failed at every write, sync and rename in turn.

test_faults() {
  if [[ -z ${SM4D_BIN:-} ]]; then
    configure build
    compile build sm4d sm4ctl
  fi
  install_python_client
  "$toolchain/python/bin/python" -m pytest --quiet tests/faults
}
