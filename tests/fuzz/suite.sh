# shellcheck shell=bash disable=SC2154
# libFuzzer on the parsers, under ASan and UBSan. The linters' Clang builds it.

# configure_fuzzer OPTIMIZATION [CMAKE_OPTION...]
configure_fuzzer() {
  install_environment lint .ci/environment.yml
  need_programs sm4 sm4d_generated
  # Clang must use the libraries that the environment's GCC does.
  local triple flags
  triple=$(g++ -dumpmachine)
  flags="$1 --no-default-config --target=$triple --gcc-toolchain=$toolchain/env"
  flags+=" --sysroot=$toolchain/env/$triple/sysroot"
  [[ build-fuzz/CMakeCache.txt -nt $toolchain/env/.installed ]] || rm -rf build-fuzz/CMake{Cache.txt,Files}
  cmake -S tests/fuzz -B build-fuzz -G Ninja --log-level=WARNING -DSM4D_BUILD="$PWD/build" \
    -DCMAKE_PREFIX_PATH="$toolchain/env" -DCMAKE_{C,CXX}_FLAGS="$flags" \
    -DCMAKE_C_COMPILER="$toolchain/lint/bin/clang" -DCMAKE_CXX_COMPILER="$toolchain/lint/bin/clang" \
    -DCMAKE_EXE_LINKER_FLAGS="--driver-mode=g++ -Wl,-rpath,$toolchain/env/lib" \
    -DCMAKE_DISABLE_PRECOMPILE_HEADERS=OFF "${@:2}" >&2
}

build_fuzzer() {
  configure_fuzzer "$1"
  compile build-fuzz
  PYTHONPATH=tests/e2e python tests/fuzz/seeds.py build-fuzz/seeds
}

# fuzz_target TARGET CORPUS LIBFUZZER_OPTION...: new inputs go into the folder CORPUS.
fuzz_target() {
  local seeds=build-fuzz/seeds/$1 log=build-fuzz/$1.log corpus=$2
  mkdir -p "$corpus"
  if ! SM4D_FUZZ_SEEDS=$seeds build-fuzz/fuzzer -timeout=120 -artifact_prefix="build-fuzz/$1-" \
    "${@:3}" "$corpus" "$seeds/inputs" 2>"$log"; then
    tail -n 80 "$log" >&2
    die "fuzzing $1 found a fault; to see it again: SM4D_FUZZ_SEEDS=$seeds build-fuzz/fuzzer THE_FILE_ABOVE"
  fi
  printf '%-16s %s\n' "$1" "$(grep DONE "$log")"
}

# run_fuzz [SECONDS [TARGET...]]. It goes on from the corpus of earlier runs.
run_fuzz() {
  local seconds=${1:-60} targets=("${@:2}") target
  [[ $seconds =~ ^[1-9][0-9]*$ ]] || die "give the seconds for each target as a number, such as 60"
  build_fuzzer -O1
  local known=(build-fuzz/seeds/*)
  ((${#targets[@]} > 0)) || targets=("${known[@]##*/}")
  for target in "${targets[@]}"; do
    [[ -d build-fuzz/seeds/$target ]] || die "the targets are ${known[*]##*/}"
    fuzz_target "$target" "build-fuzz/corpus/$target" -max_total_time="$seconds"
  done
}

test_fuzz() {
  build_fuzzer -O0
  local seeds
  for seeds in build-fuzz/seeds/*; do
    # Values that were compared include addresses and random salts, so they would not repeat.
    fuzz_target "${seeds##*/}" "$seeds/found" -seed=1 -runs=1000 -use_cmp=0 -use_memmem=0 -reload=0
  done
  # A forgery that opened would look like this: an input that opens, but is not known as sealed.
  rm build-fuzz/seeds/record/opened/0
  if (fuzz_target record build-fuzz/seeds/record/found -runs=0) 2>/dev/null ||
    ! grep --quiet 'only what was sealed opens' build-fuzz/record.log; then
    die "the fuzzer did not notice a planted forgery"
  fi
}

lint_fuzz() {
  configure_fuzzer -O0 -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON
  # The edge SDK's header is C.
  clang-tidy --quiet -p build-fuzz --header-filter=/tests/fuzz/ build-fuzz/CMakeFiles/fuzzer.dir/Unity/unity_fuzz_cxx.cxx
}
