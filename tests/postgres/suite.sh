# shellcheck shell=bash disable=SC2154
# Daemons that share a real PostgreSQL server.

install_postgres() { install_environment postgres tests/postgres/environment.yml; }
