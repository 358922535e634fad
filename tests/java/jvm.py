"""Runs the projects that suite.sh has built."""

import os
from pathlib import Path

from programs import ROOT

JAVAS = {8: ROOT / ".toolchain/java/bin/java", 21: ROOT / ".toolchain/interop/lib/jvm/bin/java"}


def class_path(project):
    target = Path(os.environ["SM4D_JAVA"], project, "target")
    return f"{target}/classes:{target}/test-classes:{target}/dependency/*"


def java(*words, version=8):
    return JAVAS[version], "-XX:TieredStopAtLevel=1", "-cp", class_path("tests"), *words


def environment(**variables):
    inherited = {name: value for name, value in os.environ.items() if "SM4D_" not in name}
    return inherited | {name: str(value) for name, value in variables.items()}
