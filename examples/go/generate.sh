# shellcheck shell=sh
# Makes the stubs in sm4dv1/. It needs protoc.
set -eu

for file in sm4d/v1/records.proto sm4d/v1/objects.proto; do
  # The .proto files name no Go package, so it is given here.
  package="M$file=sm4d-example/sm4dv1"
  set -- "$@" "--go_opt=$package" "--go-grpc_opt=$package" "$file"
done
protoc --proto_path=../../proto \
  --plugin="protoc-gen-go=$(go tool -n protoc-gen-go)" --go_out=module=sm4d-example:. \
  --plugin="protoc-gen-go-grpc=$(go tool -n protoc-gen-go-grpc)" --go-grpc_out=module=sm4d-example:. \
  "$@"
