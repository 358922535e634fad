# shellcheck shell=bash disable=SC2154
# The Python client, installed as its users install it.

# Makes .toolchain/python, which also sees the toolchain's pytest, and puts the client in it.
install_python_client() {
  local prefix=$toolchain/python
  [[ $prefix/pyvenv.cfg -nt $toolchain/env/.installed ]] ||
    python -m venv --clear --system-site-packages --without-pip "$prefix"
  say "installing the Python client into .toolchain/python"
  "$prefix/bin/python" -m pip install --quiet --no-compile --root-user-action=ignore \
    --requirement tests/python/requirements.txt ./client/python
}

test_python() {
  if [[ -z ${SM4D_BIN:-} ]]; then
    configure build
    compile build sm4d sm4ctl
  fi
  install_python_client
  "$toolchain/python/bin/python" -m pytest --quiet tests/python
}

lint_python() {
  install_python_client
  (cd client/python && mypy --config-file ../../pyproject.toml \
    --python-executable "$toolchain/python/bin/python" sm4d build_*.py)
}
