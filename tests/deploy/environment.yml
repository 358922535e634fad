# The programs that check deploy/.
name: sm4d-deploy
channels:
  - conda-forge
  - nodefaults
dependencies:
  - kubernetes-helm=4.2
  - docker-compose=5.5
