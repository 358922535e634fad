# shellcheck shell=bash disable=SC2154
# The example in Go, and the exchange of data with other SM4 libraries.

# Changes the environment, so call it in a subshell.
use_go_and_java() {
  install_environment interop tests/interop/environment.yml
  local prefix=$toolchain/interop cache=$toolchain/interop-cache
  export PATH=$prefix/go/bin:$prefix/lib/jvm/bin:$PATH
  export JAVA_HOME=$prefix/lib/jvm GOROOT=$prefix/go GOTOOLCHAIN=local CGO_ENABLED=0
  export GOPATH=$cache/go GOCACHE=$cache/go-build
  # Unoptimised code compiles sooner.
  export GOFLAGS="-modcacherw -buildvcs=false '-gcflags=all=-N -l -dwarf=false'"
}

test_interop() (
  need_programs sm4d sm4ctl
  use_go_and_java
  say "building the example"
  (cd examples/go && go generate && go build) &
  fetch_jar org.bouncycastle:bcprov-jdk18on:1.87
  fetch_jar cn.hutool:hutool-all:5.8.48
  wait $!
  pytest --quiet tests/interop
)

lint_interop() (
  use_go_and_java
  gofmt -d examples/go/*.go
)
