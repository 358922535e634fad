# shellcheck shell=bash
# Holds the folders' one-way order. .ci/lint.sh sources this.

# check_layers FOLDER...: a file may include from its own folder and those before it, and no other.
check_layers() {
  sources "${@/%//*.h}" "${@/%//*.cc}" ':!server/app/main.cc' |
    xargs grep --only-matching -E '^#include "(bench|client|common|server|tests)/[^"]*' |
    awk -F ':#include "' -v order="$*" '
      function rank(path) {
        while (sub("/[^/]*$", "", path)) if (path in ranks) return ranks[path]
        return count + 1
      }
      BEGIN { count = split(order, folders, " "); for (i = 1; i <= count; ++i) ranks[folders[i]] = i }
      rank($2) > rank($1) { print $1 " may not include " $2; failed = 1 }
      END { exit failed }'
}

say "that the folders depend on each other one way"
common=(common/{base,format,text,transport,program})
check_layers common/base client/openssl
check_layers "${common[@]}" client/{cpp,nbd,java/native,python/native,cli}
check_layers "${common[@]}" server/{app/settings,app/metrics,db,engine,keys/root,keys,keys/backup} \
  server/{gate,telemetry,services,stores,jobs/plan,jobs/transform,jobs/control,app,api}
