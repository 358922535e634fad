# shellcheck shell=bash disable=SC2154
# Encrypted disks, through Debian's nbdkit and other people's NBD clients.

unpack_storage_tools() {
  install_debian storage amd64 nbdkit nbdkit-plugin-dev libnbd-bin qemu-utils fio e2fsprogs
}

# The plugin is built only if this has run, or nbdkit's header is installed.
install_storage_tools() {
  unpack_storage_tools || skip "Debian's nbdkit, which needs an x86-64 machine with Debian's apt"
}

test_storage() {
  if ! unpack_storage_tools; then
    skip "the nbdkit plugin's tests, which need an x86-64 machine with Debian's apt"
    return
  fi
  need_programs sm4d sm4ctl nbdkit_plugin
  pytest --quiet -o pythonpath=tests/e2e tests/storage
}
