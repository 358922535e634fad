# shellcheck shell=bash disable=SC2154
# The files in deploy/, checked by their own systems' tools and against real daemons.

install_deploy_tools() {
  install_environment deploy tests/deploy/environment.yml
  install_postgres
  install_venv deploy-python --only-binary :all: --requirement tests/deploy/requirements.txt
}

test_deploy() {
  if ! install_debian deploy amd64 systemd libsystemd-shared prometheus; then
    skip "the tests of deploy/, which need an x86-64 machine with Debian's apt"
    return
  fi
  install_deploy_tools
  need_programs sm4d sm4ctl
  "$toolchain/deploy-python/bin/python" -m pytest --quiet \
    -o 'pythonpath=tests/e2e tests/postgres' tests/deploy
}
