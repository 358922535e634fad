"""A Hatchling hook that makes the package's messages, sm4d.v1, from proto/."""

import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BuildMessages(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        protos = Path(self.root, "proto")
        output = Path(self.root, "client/python")
        package = output / "sm4d/v1"
        package.mkdir(exist_ok=True)
        for stale in package.glob("*_pb2.py*"):
            stale.unlink()
        (package / "__init__.py").touch()
        files = [path.relative_to(protos) for path in sorted(protos.glob("sm4d/v1/*.proto"))]
        protoc = [sys.executable, "-m", "grpc_tools.protoc", "--proto_path=."]
        flags = [f"--python_out={output}", f"--pyi_out={output}"]
        subprocess.run([*protoc, *flags, *files], cwd=protos, check=True)

        # Messages refuse to load on a protobuf that is older than their compiler.
        made = (package / "records_pb2.py").read_text()
        (compiler,) = re.findall(r"Protobuf Python Version: (\S+)", made)
        build_data["dependencies"].append(f"protobuf>={compiler}")
