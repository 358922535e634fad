# shellcheck shell=bash disable=SC2154
# The examples in Go and Java, and the exchange of data with other SM4 libraries.

bouncy_castle=org.bouncycastle:bcprov-jdk18on:1.87
hutool=cn.hutool:hutool-all:5.8.48

# Changes the environment, so call it in a subshell.
use_go_and_java() {
  install_environment interop tests/interop/environment.yml
  local prefix=$toolchain/interop cache=$toolchain/interop-cache
  export PATH=$prefix/go/bin:$prefix/lib/jvm/bin:$prefix/opt/maven/bin:$PATH
  export JAVA_HOME=$prefix/lib/jvm GOROOT=$prefix/go GOTOOLCHAIN=local CGO_ENABLED=0
  export GOPATH=$cache/go GOCACHE=$cache/go-build
  # Unoptimised code compiles sooner.
  export GOFLAGS="-modcacherw -buildvcs=false '-gcflags=all=-N -l -dwarf=false'"
  export MAVEN_ARGS="--quiet --batch-mode -Dmaven.repo.local=$cache/maven"
  export MAVEN_OPTS="-XX:TieredStopAtLevel=1 ${MAVEN_OPTS:-}"
  # This JDK brings its own list of authorities, without those that a site has added.
  local authorities=/etc/ssl/certs/java/cacerts
  [[ ! -f $authorities ]] || MAVEN_OPTS="-Djavax.net.ssl.trustStore=$authorities $MAVEN_OPTS"
}

test_interop() (
  need_programs sm4d sm4ctl
  use_go_and_java
  say "building the examples"
  (cd examples/go && go generate && go build) &
  mvn --file examples/java compile dependency:copy-dependencies \
    dependency:copy -Dartifact="$bouncy_castle" -Dmdep.stripVersion
  mvn --file examples/java dependency:copy -Dartifact="$hutool" -Dmdep.stripVersion
  wait $!
  pytest --quiet tests/interop
)

lint_interop() (
  use_go_and_java
  gofmt -d examples/go/*.go
)
