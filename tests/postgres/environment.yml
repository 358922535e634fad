# The PostgreSQL server that the tests start.
name: sm4d-postgres
channels:
  - conda-forge
  - nodefaults
dependencies:
  - postgresql=18
