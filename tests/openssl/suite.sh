# shellcheck shell=bash disable=SC2154
# The provider, in three versions of OpenSSL and through unchanged programs.

test_openssl() {
  need_programs openssl_provider provider_test
  install_environment openssl4 tests/openssl/environment.yml
  install_debian openssl amd64 openssl libssl3 ||
    skip "OpenSSL 3.0, which needs an x86-64 machine with Debian's apt"
  pytest --quiet tests/openssl
}
