# shellcheck shell=bash disable=SC2154
# The Java client, from projects outside the checkout that have only the packaged jar.

test_java() (
  need_programs sm4d sm4ctl
  install_postgres
  install_environment interop tests/interop/environment.yml
  SM4D_JAVA=$(mktemp --directory)
  export SM4D_JAVA
  trap 'rm -rf "$SM4D_JAVA"' EXIT
  make_jar "$SM4D_JAVA"
  (cd "$SM4D_JAVA" && maven install:install-file -Dfile="$(echo ./*.jar)" -DpomFile=sm4d-client.pom)
  for project in tests examples bench; do
    mkdir "$SM4D_JAVA/$project"
    cp -r $project/java/{pom.xml,src} "$SM4D_JAVA/$project"
    maven --file "$SM4D_JAVA/$project" test-compile dependency:copy-dependencies
  done
  pytest --quiet -o pythonpath="tests/e2e tests/postgres" tests/java
)

lint_java() {
  install_environment interop tests/interop/environment.yml
  fetch_jar com.google.googlejavaformat:google-java-format:1.28.0:jar:all-deps
  local jdk=$toolchain/interop/lib/jvm
  sources '*.java' | xargs "$jdk/bin/java" -jar "$toolchain/jars/google-java-format-all-deps.jar" \
    --dry-run --set-exit-if-changed
  maven --file .ci/checkstyle-pom.xml checkstyle:check
}
