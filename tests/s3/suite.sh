# shellcheck shell=bash disable=SC2154
# Jobs on stores in S3, against a real SeaweedFS.

test_s3() {
  if [[ -z ${SM4D_BIN:-} ]]; then
    configure build
    compile build sm4d sm4ctl
  fi
  install_environment s3 tests/s3/environment.yml
  PATH=$toolchain/s3/bin:$PATH pytest --quiet tests/s3
}
