# Adds the machine's GPUs, through NVIDIA's container toolkit:
#
#   docker compose --file compose.yaml --file compose.gpu.yaml up --detach
services:
  sm4d:
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
