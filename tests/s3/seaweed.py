"""A real SeaweedFS on loopback, and boto3 to look at it with."""

import json
import os
import random
import socket
import subprocess
import time
from pathlib import Path

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

ACCESS_KEY = "TESTACCESSKEY0000001"
SECRET_KEY = "a-secret-that-must-never-be-shown"
REGION = "us-east-1"
PATIENCE = 300
ROLES = ["s3", "master", "volume", "filer"]


def aws_environment(home):
    """Leaves an SDK nothing to find but these credentials."""
    return {
        "HOME": str(home),
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_REGION": REGION,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
    }


def free_ports(count):
    """Below those that the kernel hands out, so that no connection takes one meanwhile."""
    ports = []
    for port in random.sample(range(20000, 32000), 1000):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        ports.append(port)
        if len(ports) == count:
            return ports
    raise AssertionError("no free ports")


class Seaweed:
    def __init__(self, folder):
        identity = {
            "name": "tester",
            "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}],
            "actions": ["Admin", "Read", "List", "Tagging", "Write"],
        }
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        flags = [f"-{role}.port{kind}" for role in ROLES for kind in ("", ".grpc")]
        self.ports = free_ports(len(flags))
        self.port = self.ports[0]
        self.log = folder / "weed.log"
        command = [
            *("weed", "-logtostderr", "server", "-s3", f"-dir={folder}"),
            *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1"),
            *("-master.telemetry=false", "-s3.port.iceberg=0", f"-s3.config={folder}/s3.json"),
            *(f"-s3.localSocket={folder}/s3.sock", f"-filer.localSocket={folder}/filer.sock"),
            *("-master.volumeSizeLimitMB=1024", "-volume.max=1000", "-volume.minFreeSpace=0"),
            *("-master.raftHashicorp", "-master.electionTimeout=1s"),
            *(f"{flag}={port}" for flag, port in zip(flags, self.ports, strict=True)),
        ]
        # One volume for each bucket, instead of seven.
        environment = {**os.environ, "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, cwd=folder, env=environment
            )
        self.client = boto3.client(
            "s3",
            endpoint_url=f"http://127.0.0.1:{self.port}",
            config=Config(s3={"addressing_style": "path"}, read_timeout=PATIENCE, proxies={}),
        )

    def wait(self):
        deadline = time.monotonic() + PATIENCE
        while True:
            assert self.process.poll() is None, self.log.read_text()
            assert time.monotonic() < deadline, self.log.read_text()
            try:
                # It answers before it has anywhere to store data.
                if not self.client.list_buckets()["Buckets"]:
                    self.client.create_bucket(Bucket="first")
                self.client.put_object(Bucket="first", Key="first", Body=bytes(1 << 16))
                return
            except (BotoCoreError, ClientError):
                time.sleep(0.2)

    def stop(self):
        self.process.kill()
        self.process.wait()
        # No flag moves these.
        for role, port in zip(ROLES, self.ports[1::2], strict=True):
            Path(f"/tmp/seaweedfs-{role}-grpc-{port}.sock").unlink(missing_ok=True)
