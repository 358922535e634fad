"""Gathers the licences of other people's code in the archive, from conda's records."""

import json
import shutil
import sys
from pathlib import Path

# These leave no shared library to be found by.
COMPILED_IN = {
    "cli11",
    "cuda-cccl",
    "cuda-cudart-static",
    "indicators",
    "nlohmann_json",
    "tomlplusplus",
}

HEADING = """# Other people's code in this archive

Each is conda-forge's build, whose recipe names its source. In the shared libraries, only the
paths of the build's environment are changed. The folders here have the texts that came with each.

| Package | Version | Build | Licence |
|---|---|---|---|
"""


def copy_licences(libraries: list[Path], environment: Path, folder: Path) -> None:
    shipped = {str(library.relative_to(environment)) for library in libraries}
    unowned = set(shipped)
    folder.mkdir(parents=True)
    index = HEADING
    for record in sorted(environment.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        name = package["name"]
        if name not in COMPILED_IN and shipped.isdisjoint(package["files"]):
            continue
        unowned.difference_update(package["files"])
        index += f"| {name} | {package['version']} | {package['build']} | {package['license']} |\n"

        info = Path(package["extracted_package_dir"], "info")
        if not info.is_dir():
            sys.exit(
                f"conda's cache no longer has {name} and its licence; "
                f"remove {environment} and run this again"
            )
        if (info / "licenses").is_dir():
            shutil.copytree(info / "licenses", folder / name)
        for file in package["files"]:
            if file.startswith("share/licenses/"):
                (folder / name).mkdir(exist_ok=True)
                shutil.copy(environment / file, folder / name)
    if unowned:
        sys.exit(f"no conda package owns {', '.join(sorted(unowned))}, so its licence is unknown")
    (folder / "README.md").write_text(index)
