# One daemon, with its keys in a volume. Put tls.crt and tls.key in ./tls, readable by user 10001.
#
#   docker compose up --detach
#   docker compose exec sm4d sm4ctl key create backups
#
# `docker compose down --volumes` deletes the keys.
name: sm4d

services:
  sm4d:
    image: sm4d:0.1.0
    # It is built from the Dockerfile here, and published nowhere.
    pull_policy: never
    command:
      - --listen=0.0.0.0:7443
      - --tls-cert=/etc/sm4d/tls/tls.crt
      - --tls-key=/etc/sm4d/tls/tls.key
      - --metrics=0.0.0.0:9464
    ports:
      - "7443:7443"
      - "127.0.0.1:9464:9464"
    volumes:
      - state:/var/lib/sm4d
      # The folder and not its files, so that a renewed certificate is seen.
      - ./tls:/etc/sm4d/tls:ro
    tmpfs:
      - /tmp
    read_only: true
    # The keys are locked in memory, out of reach of swap.
    ulimits: {memlock: -1}
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # The first process of a container is deaf to a second stop signal.
    init: true
    restart: unless-stopped
    stop_grace_period: 30s

volumes:
  state:
