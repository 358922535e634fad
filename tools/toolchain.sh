# shellcheck shell=bash
# Installs tools into .toolchain/ and configures builds with them. Source it with
# the checkout as the working directory.

# Checkouts can share one through a symbolic link.
toolchain=$(readlink -m .toolchain)

say() { printf '== %s\n' "$*" >&2; }

die() {
  printf 'run: %s\n' "$*" >&2
  exit 1
}

# A suite that this machine cannot set up is skipped aloud, but never in CI.
skip() {
  [[ -z ${CI:-} ]] || die "$*"
  say "SKIPPED: $*"
}

# alone LOCK COMMAND...: suites run side by side, but never two commands with one lock.
alone() {
  mkdir -p "$toolchain/locks"
  (
    flock 9
    "${@:2}" 9>&-
  ) 9>"$toolchain/locks/${1//\//-}"
}

fetch_micromamba() {
  local platform=linux-64 file=$toolchain/micromamba
  [[ $(uname -m) == x86_64 ]] || platform=linux-$(uname -m)
  local url=https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-$platform
  local download=(curl --fail --silent --show-error --location --connect-timeout 20)
  command -v curl >/dev/null || download=(wget --quiet --timeout=20 --tries=2 --output-document=-)
  say "fetching micromamba"
  if ! "${download[@]}" "$url" >"$file.partial" ||
    ! "${download[@]}" "$url.sha256" | grep --quiet "$(sha256sum <"$file.partial" | cut -c1-64)"; then
    rm -f "$file.partial"
    die "cannot fetch micromamba from $url. Install micromamba, mamba or conda," \
      "or save that file as .toolchain/micromamba and make it executable; then run this again."
  fi
  chmod +x "$file.partial"
  mv "$file.partial" "$file"
}

# install_environment NAME FILE: makes .toolchain/NAME, unless it is up to date.
install_environment() {
  is_installed "$@" || alone conda create_environment "$@"
}

# An environment works only where it was installed.
description_of() { echo "$toolchain/$1" && cat "$2"; }

is_installed() { description_of "$@" | cmp --silent - "$toolchain/$1/.installed"; }

create_environment() {
  local prefix=$toolchain/$1 file=$2 installer
  ! is_installed "$@" || return 0
  [[ $(uname -s) == Linux ]] || die "sm4d builds only on Linux"
  [[ $PWD != *[[:space:]]* ]] || die "the toolchain cannot live under a path with a space; move the checkout"
  installer=$(command -v micromamba mamba conda "$toolchain/micromamba" | head -n 1) || true
  if [[ -z $installer ]]; then
    fetch_micromamba
    installer=$toolchain/micromamba
  fi

  say "installing $file into .toolchain/$1"
  rm -rf "$prefix"
  local command=("$installer" env create --quiet --prefix "$prefix" --file "$file")
  [[ $installer != *micromamba ]] || command+=(--root-prefix "$toolchain/cache")
  CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "${command[@]}" >&2 ||
    die "$installer could not install $file; check the network and the free disk space, then run this again"
  description_of "$@" >"$prefix/.installed"
}

# install_debian NAME ARCHITECTURE PACKAGE...: unpacks them into .toolchain/debian/NAME,
# unless that is up to date. Fails on anything but Debian for x86-64.
install_debian() { alone "debian-$1" unpack_debian "$@"; }

unpack_debian() {
  local prefix=$toolchain/debian/$1
  shift
  [[ -f $prefix/.installed && $(<"$prefix/.installed") == "$*" ]] && return
  [[ $(uname -m) == x86_64 ]] && grep --quiet --no-messages '^ID=debian' /etc/os-release || return 1
  say "unpacking Debian's ${*:2}"
  tools/fetch-debian "$prefix" "$@" >&2 && echo "$*" >"$prefix/.installed"
}

use_toolchain() {
  install_environment env environment.yml
  export PATH=$toolchain/env/bin:$PATH
}

# Only the benchmark needs it, so it may be missing.
install_ipp() {
  [[ $(uname -m) == x86_64 && ! -e $toolchain/env/lib/libimf.so ]] || return 0
  python -m pip install --quiet --no-deps --root-user-action=ignore --requirement bench/requirements.txt ||
    skip "Intel's IPP could not be installed, so sm4bench will not compare with it"
}

# configure FOLDER [CMAKE_OPTION...]
configure() { alone "$PWD/$1" run_cmake "$@"; }

run_cmake() {
  local folder=$1
  shift
  # A build made with another installation of the toolchain is of no use.
  [[ ! -f $folder/CMakeCache.txt || $folder/.configured -nt $toolchain/env/.installed ]] ||
    rm -rf "$folder/CMakeCache.txt" "$folder/CMakeFiles"
  CXX=$toolchain/env/bin/g++ cmake -S . -B "$folder" -G Ninja --log-level=WARNING \
    -DCMAKE_PREFIX_PATH="$toolchain/env" -DSM4D_PYTHON=ON -DSM4D_WERROR="${CI:+ON}" "$@" >&2
  touch "$folder/.configured"
}

# For the GPUs that cuda/CMakeLists.txt names.
configure_for_users() { configure build -UCMAKE_CUDA_ARCHITECTURES; }

# Machine code for one GPU, and PTX for any other, takes a third of the time.
configure_quickly() { configure build '-DCMAKE_CUDA_ARCHITECTURES=75-virtual;90-real'; }

# install_venv NAME [PIP_ARGUMENT...]: makes .toolchain/NAME, which also sees the
# toolchain's pytest, and installs into it.
install_venv() { alone pip fill_venv "$@"; }

fill_venv() {
  local prefix=$toolchain/$1
  [[ $prefix/pyvenv.cfg -nt $toolchain/env/.installed ]] ||
    python -m venv --clear --system-site-packages --without-pip "$prefix"
  "$prefix/bin/python" -m pip install --quiet --no-compile --root-user-action=ignore "${@:2}"
}

# compile FOLDER [TARGET...]
compile() {
  local folder=$1
  shift
  say "building in $folder/"
  alone "$PWD/$folder" ninja -C "$folder" -j "$(nproc)" "$@" >&2
}
