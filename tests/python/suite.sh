# shellcheck shell=bash disable=SC2154
# The Python client, installed as its users install it.

# install_venv NAME PIP_ARGUMENT...: makes .toolchain/NAME, which also sees the
# toolchain's pytest, and installs into it.
install_venv() {
  local prefix=$toolchain/$1
  [[ $prefix/pyvenv.cfg -nt $toolchain/env/.installed ]] ||
    python -m venv --clear --system-site-packages --without-pip "$prefix"
  say "installing the Python client into .toolchain/$1"
  "$prefix/bin/python" -m pip install --quiet --no-compile --root-user-action=ignore "${@:2}"
}

install_python_client() {
  install_venv python --requirement tests/python/requirements.txt ./client/python
}

test_python() {
  if [[ -z ${SM4D_BIN:-} ]]; then
    configure build
    compile build sm4d sm4ctl
  fi
  install_python_client
  compile build sm4d_native
  PYTHONPATH=$PWD/build/python "$toolchain/python/bin/python" -m pytest --quiet tests/python
}

lint_python() {
  install_ray
  (cd client/python && MYPYPATH=native mypy --config-file ../../pyproject.toml \
    --python-executable "$toolchain/ray/bin/python" sm4d build_*.py)
}
