apiVersion: v2
name: sm4d
description: Bulk SM4 encryption, as replicas that share their keys in PostgreSQL
type: application
version: 0.1.0
appVersion: 0.1.0
# For a Job's backoffLimitPerIndex.
kubeVersion: ">=1.29.0-0"
