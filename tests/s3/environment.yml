# An S3 server, and a client that is not ours. The rest is for pytest.
name: sm4d-s3
channels:
  - conda-forge
  - nodefaults
dependencies:
  - seaweedfs=4.18
  - python=3.13
  - boto3=1
  - pytest=9
  - cryptography=50
