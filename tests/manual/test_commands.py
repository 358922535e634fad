import os
import re
import tempfile
from pathlib import Path

import pytest
from pages import DEBIAN, PRIVATE, run_script, script_of
from programs import ROOT, run

PAGES = {
    str(p.relative_to(ROOT)): p.read_text() for p in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}
SCRIPTS = {name: script_of(page) for name, page in sorted(PAGES.items())}
# The `interop` suite runs the rest, since it has the compilers and libraries.
SCRIPTS["docs/standard-modes.md"] = script_of(
    PAGES["docs/standard-modes.md"].partition("## Other tools")[0]
)
# And the `java` suite the rest of this.
SCRIPTS["docs/columns.md"] = script_of(PAGES["docs/columns.md"].partition("## Moving a live")[0])


@pytest.fixture
def folder():
    if run(*PRIVATE, "true").returncode != 0:
        assert not os.environ.get("CI")
        pytest.skip("this user may not make a private network")
    with tempfile.TemporaryDirectory(prefix="sm4d-") as name:
        yield Path(name)


@pytest.mark.parametrize("name", [name for name, script in SCRIPTS.items() if script])
def test_the_commands_work_as_written(name, folder):
    assert "sudo " not in SCRIPTS[name], "mark a block that changes the machine as not tested"
    if re.search(r"^nbdkit ", SCRIPTS[name], re.MULTILINE) and not DEBIAN.exists():
        pytest.skip("Debian's nbdkit is not unpacked")
    status, output = run_script(SCRIPTS[name], folder)
    assert status == 0, output


@pytest.mark.parametrize("command", ["sm4ctl key show absent | cat", "./run nonsense && true"])
def test_a_command_that_fails_is_named_by_its_line(command, folder):
    page = "```sh\n# Not tested: it fails.\nfalse\n```\n\n"
    page += f"```sh\nsm4ctl status\n{command}\ntrue\n```\n"
    status, output = run_script(script_of(page), folder)
    assert status != 0
    assert "line 8 failed" in output


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_links_lead_somewhere():
    broken = []
    for name, page in PAGES.items():
        prose = re.sub(r"```.*?```", "", page, flags=re.DOTALL)
        for file, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
            path = (ROOT / name).parent / file if file else ROOT / name
            if not path.exists() or (anchor and anchor not in anchors_in(path.read_text())):
                broken.append(f"{name}: {file}#{anchor}")
    assert broken == []
