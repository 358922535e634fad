# shellcheck shell=bash disable=SC2154
# The manual: its commands, its links, and the tool that writes its figures.

install_plotting() { install_venv plotting 'matplotlib==3.11.*'; }

test_manual() {
  install_storage_tools
  need_programs sm4d sm4ctl openssl_provider
  [[ ! -d $toolchain/debian/storage ]] || need_programs nbdkit_plugin
  install_plotting
  "$toolchain/plotting/bin/python" -m pytest --quiet tests/manual
}
