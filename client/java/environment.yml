# The oldest Java and Maven that the client supports.
name: sm4d-java
channels:
  - conda-forge
  - nodefaults
dependencies:
  - openjdk=8
  - maven=3.8
