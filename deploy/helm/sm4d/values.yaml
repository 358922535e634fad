image:
  # Required. Build it from deploy/container/Dockerfile, and push it to a registry of your own.
  repository: ""
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 2

# Required: the names of Secrets that you make. The chart holds none, so that no upgrade or
# uninstall can change or delete the root key.
secrets:
  # `root.key`: 32 hex digits, the same for every replica.
  rootKey: ""
  # `url`: a postgresql:// address. It may name other files of this Secret, in /etc/sm4d/database.
  database: ""
  # `tls.crt` and `tls.key`, for the name SERVICE.NAMESPACE.svc; and `ca.crt`, who signed it.
  tls: ""
  # Optional. `ca.crt`: accept client certificates that it signed.
  clientCa: ""

service:
  type: ClusterIP
  port: 7443

# Each replica's own disk, for its audit log and devices' readings.
storage:
  size: 10Gi
  className: ""

# Both the daemon's limits.memory and its container's, in Mi or Gi.
memory: 4Gi
cpu: "2"
# NVIDIA GPUs for each replica. With any, a replica that finds none does not start.
gpus: 0
# How long calls in progress get when a replica stops.
drainSeconds: 10

# As [stores.NAME] in deploy/sm4d.toml, such as `archive: {url: "s3://bucket/prefix"}`.
# A folder must be the same one on every replica: see `volumes`.
stores: {}
# More of deploy/sm4d.toml, as text. It may hold any table that templates/settings.yaml does not.
extraSettings: ""

# For the daemon's pods, as Kubernetes has them. S3's credentials can come by the first or second.
serviceAccountName: ""
envFrom: []
volumes: []
volumeMounts: []
runtimeClassName: ""
nodeSelector: {}
tolerations: []
podAnnotations: {}

# An Indexed Job, each of whose pods has a daemon re-encrypt one shard of `source`. It runs at each
# install or upgrade while it is enabled, and skips what is done.
reencrypt:
  enabled: false
  # STORE:PREFIX
  source: ""
  key: ""
  # Its `token` is of a caller with store-read, store-write, decrypt and encrypt.
  tokenSecret: ""
  shards: 8
  # A daemon runs at most 8 jobs, and the Service may send all of these to one.
  parallelism: 4
  # States that nothing else writes to the store. A shared volume needs this, as do
  # files that the daemon's user does not own.
  noOtherWriters: false
  # Moves the objects even if the key's newest version is in no backup.
  withoutBackup: false
  # For `sm4ctl job run`, such as ["--rate", "100M"].
  extraArgs: []
