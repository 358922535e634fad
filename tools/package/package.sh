# shellcheck shell=bash disable=SC2154
# The steps of `./run package`, which sources this after tools/toolchain.sh.

build_for_package() {
  install_storage_tools
  configure build
  local targets=(sm4d sm4ctl)
  if grep --quiet '^build nbdkit_plugin:' build/build.ninja; then targets+=(nbdkit_plugin); fi
  compile build "${targets[@]}"
}

# make_wheel FOLDER
make_wheel() {
  say "building the Python client's wheel"
  python -m pip wheel --quiet --no-deps --wheel-dir "$1" . >&2
}

# make_gpu_kit ARCHIVE [ENDING]: packs what build/ holds, and prints the archive's path.
make_gpu_kit() {
  install_environment package tools/package/environment.yml
  say "packing the GPU kit"
  PATH=$PATH:$toolchain/package/bin python tools/package/gpu_kit.py build "$toolchain/env" "$@"
}

# make_archive FOLDER [GZIP_LEVEL]: packs what build/ holds, and prints the archive's path.
make_archive() {
  install_environment package tools/package/environment.yml
  say "packing the archive"
  PATH=$PATH:$toolchain/package/bin python tools/package/archive.py build "$toolchain/env" "$@"
}
