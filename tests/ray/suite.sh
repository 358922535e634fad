# shellcheck shell=bash disable=SC2154
# The driver, on a real Ray cluster whose daemons share a real PostgreSQL server.

# Apart from .toolchain/python, which shows that the client works without Ray.
install_ray() { install_venv ray --requirement tests/ray/requirements.txt '.[ray]'; }

test_ray() {
  # Ray calls out, so it gets a network with nothing but loopback. Whatever it
  # leaves running ends with the namespace of processes.
  local apart=(unshare --net --pid --mount-proc --kill-child)
  ((EUID == 0)) || apart+=(--map-root-user)
  if ! "${apart[@]}" true; then
    skip "the Ray driver's tests, which need unshare to make a network namespace"
    return
  fi
  need_programs sm4d sm4ctl
  install_postgres
  install_ray
  "${apart[@]}" timeout 1200 "$toolchain/ray/bin/python" -m pytest --quiet \
    -o pythonpath='tests/e2e tests/faults tests/postgres' tests/ray
}
