import os
import tempfile
from pathlib import Path

import pytest
from bucket import Bucket, Rig
from seaweed import Seaweed, aws_environment


@pytest.fixture(scope="session")
def seaweed():
    with (
        tempfile.TemporaryDirectory(prefix="sm4d-") as name,
        pytest.MonkeyPatch.context() as patch,
    ):
        for variable in list(os.environ):
            if variable.startswith("AWS_"):
                patch.delenv(variable)
        for variable, value in aws_environment(name).items():
            patch.setenv(variable, value)
        server = Seaweed(Path(name))
        try:
            server.wait()
            yield server
        finally:
            server.stop()


@pytest.fixture
def bucket(seaweed):
    return Bucket(seaweed.client)


@pytest.fixture
def versioned(seaweed):
    return Bucket(seaweed.client, ObjectLockEnabledForBucket=True)


@pytest.fixture
def connect(seaweed):
    """Starts daemons whose store s is a bucket."""
    with tempfile.TemporaryDirectory(prefix="sm4d-") as name:
        rigs = []

        def connect(bucket, **options):
            folder = Path(name) / str(len(rigs))
            folder.mkdir()
            rigs.append(Rig(folder, seaweed, bucket, **options))
            return rigs[-1]

        yield connect
        for rig in rigs:
            rig.stop()


@pytest.fixture
def rig(connect, bucket):
    return connect(bucket)
