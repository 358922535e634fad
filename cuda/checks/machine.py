"""The machine that figures come from, in words."""

import os
import platform
import re
from pathlib import Path


def describe_machine() -> str:
    text = Path("/proc/cpuinfo").read_text()
    cpu = dict(re.findall(r"^(.+?)\s*: (.*)$", text, re.MULTILINE))
    name = cpu.get("model name", platform.machine())
    if "cpu family" in cpu:
        name += f" (family {cpu['cpu family']}, model {cpu['model']})"
    kind = "virtual machine" if "hypervisor" in cpu.get("flags", "").split() else "machine"
    return f"a {kind} with {os.cpu_count()} CPUs, {name}"
