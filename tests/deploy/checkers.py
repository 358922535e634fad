"""Other people's tools, as suite.sh installs them. None sees this machine's own settings."""

import os
import tempfile

from programs import ROOT, run

DEPLOY = ROOT / "deploy"
TOOLCHAIN = ROOT / ".toolchain"
DEBIAN = TOOLCHAIN / "debian/deploy"
FOLDERS = [TOOLCHAIN / "deploy/bin", TOOLCHAIN / "deploy-python/bin", DEBIAN / "usr/bin"]


def attempt(*command, data=b"", **variables):
    with tempfile.TemporaryDirectory() as home:
        variables |= {"PATH": os.pathsep.join(map(str, FOLDERS)), "HOME": home}
        return run(*command, data=data, env=variables)


def check(*command, **options):
    result = attempt(*command, **options)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()
    return result.stdout.decode()
