version: v2
lint:
  use:
    - STANDARD
  # Its names are gRPC's.
  ignore:
    - grpc
breaking:
  use:
    - FILE
