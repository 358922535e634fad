# shellcheck shell=bash disable=SC2154
# The manual: its commands, its links, and the tool that writes its figures.

# Makes .toolchain/plotting, which also sees the toolchain's pytest.
install_plotting() {
  local prefix=$toolchain/plotting
  [[ $prefix/pyvenv.cfg -nt $toolchain/env/.installed ]] ||
    python -m venv --clear --system-site-packages --without-pip "$prefix"
  "$prefix/bin/python" -m pip install --quiet --no-compile --root-user-action=ignore 'matplotlib==3.11.*'
}

test_manual() {
  install_storage_tools
  if [[ -z ${SM4D_BIN:-} ]]; then
    configure build
    compile build sm4d sm4ctl
    [[ ! -d $toolchain/debian/storage ]] || compile build nbdkit_plugin
  fi
  install_plotting
  "$toolchain/plotting/bin/python" -m pytest --quiet tests/manual
}
