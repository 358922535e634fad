# shellcheck shell=bash disable=SC2154
# The files in deploy/, checked by their own systems' tools and against real daemons.

install_deploy_tools() {
  install_environment deploy tests/deploy/environment.yml
  install_postgres
  # It also sees the toolchain's pytest.
  local prefix=$toolchain/deploy-python
  [[ $prefix/pyvenv.cfg -nt $toolchain/env/.installed ]] ||
    python -m venv --clear --system-site-packages --without-pip "$prefix"
  "$prefix/bin/python" -m pip install --quiet --no-compile --root-user-action=ignore \
    --only-binary :all: --requirement tests/deploy/requirements.txt
}

test_deploy() {
  if ! install_debian deploy amd64 systemd libsystemd-shared prometheus; then
    skip "the tests of deploy/, which need an x86-64 machine with Debian's apt"
    return
  fi
  install_deploy_tools
  if [[ -z ${SM4D_BIN:-} ]]; then
    configure build
    compile build sm4d sm4ctl
  fi
  "$toolchain/deploy-python/bin/python" -m pytest --quiet \
    -o 'pythonpath=tests/e2e tests/postgres' tests/deploy
}
