# shellcheck shell=bash disable=SC2154
# The Python client, installed as its users install it.

install_python_client() {
  install_venv python --requirement tests/python/requirements.txt ./client/python
}

test_python() {
  need_programs sm4d sm4ctl
  install_python_client
  compile build sm4d_native
  PYTHONPATH=$PWD/build/python "$toolchain/python/bin/python" -m pytest --quiet tests/python
}

lint_python() {
  install_ray
  local check=(mypy --config-file "$PWD/pyproject.toml" --python-executable "$toolchain/ray/bin/python")
  local -x MYPYPATH=$PWD/client/python/native
  (cd client/python && "${check[@]}" sm4d build_*.py)
  "${check[@]}" bench/python_cases.py cuda/checks/tensors_stage.py
}
