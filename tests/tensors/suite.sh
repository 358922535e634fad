# shellcheck shell=bash disable=SC2154
# sm4d.tensors with NumPy, PyTorch and a real model, and a rehearsal of the GPU kit.

install_tensors() {
  install_environment tensors tests/tensors/environment.yml
  alone pip "$toolchain/tensors/bin/python" -m pip install --quiet --no-compile --root-user-action=ignore .
}

test_tensors() {
  need_programs sm4d sm4ctl
  compile build sm4d_native_stand_in
  install_tensors
  HF_HOME=$toolchain/models PYTHONPATH=build/python_stand_in \
    "$toolchain/tensors/bin/python" -m pytest --quiet tests/tensors --ignore tests/tensors/test_kit.py
}

test_gpu-kit() (
  compile build sm4d_stand_in sm4ctl gpu_check_stand_in sm4d_native_stand_in
  install_environment tensors tests/tensors/environment.yml
  install_plotting
  SM4D_KIT=$(mktemp --suffix=.tar.xz)
  export SM4D_KIT
  trap 'rm -f "$SM4D_KIT"' EXIT
  make_gpu_kit "$SM4D_KIT" _stand_in >/dev/null
  pytest --quiet tests/tensors/test_kit.py --noconftest
)
