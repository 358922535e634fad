"""Fills a Markdown page's tables with figures. A page asks with comments, each on its own line:

    <!-- sm4bench SUITE -->             The next paragraph says when, where and how it was run.
    <!-- sm4bench SUITE: PATTERN... --> The next table takes the cases that match, and that no
                                        earlier table took. !PATTERN leaves some out.
    <!-- chart: CASE... -->             These rows are charted.

A row starts with its case, in backquotes. The page's writer chooses the columns and orders the
rows. Only the columns of `cells_of` are filled, so words in the others are kept.
"""

import re
import textwrap
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

Case = dict[str, Any]
Row = dict[str, str]

# Their figures are exact, and so get one more digit.
COUNTED_SUITES = "edge", "gpu-static"
TABLE = r"^(<!-- sm4bench {}: (.+) -->\n\n?)((?:\|.*\n)+)"
CAPTION = r"^(<!-- sm4bench {} -->\n\n?)(?:.+\n)+"


@dataclass(frozen=True)
class Run:
    suite: str
    cases: dict[str, Case]
    command: str
    date: str
    machine: str
    seconds: int
    notes: list[str]


def number(value: float, digits: int = 3) -> str:
    rounded = float(f"{value:.{digits}g}")
    if rounded >= 10 ** (digits - 1):
        return f"{rounded if value >= 10_000 else value:,.0f}"
    return f"{rounded:g}"


def cells_of(case: Case | None, digits: int) -> Row:
    cells = dict.fromkeys(["Ours", "Cycles a byte", "Beside", "Theirs", "Ratio", "Target"], "")
    if case is None:
        return cells | {"Ours": "not run"}
    cells["Ours"] = f"{number(case['ours'], digits)} {case['unit']}"
    if "cycles_per_byte" in case:
        cells["Cycles a byte"] = number(case["cycles_per_byte"])
    if "baseline" in case:
        cells["Beside"] = case["baseline_name"].replace("|", r"\|")
        cells["Theirs"] = number(case["baseline"])
        cells["Ratio"] = number(case["ratio"])
    if "target" in case:
        cells["Target"] = number(case["target"], 4) + ("" if case["met"] else ", **missed**")
    return cells


def parse_table(table: str) -> tuple[list[str], dict[str, Row]]:
    """Its headings, and its rows by their cases."""
    headings, _, *body = (
        [cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in table.splitlines()
    )
    rows = {}
    for cells in body:
        name = re.match(r"`([^`]+)`", cells[0])
        if not name or len(cells) != len(headings):
            raise ValueError(f"the row {cells[0]} needs a case, and a cell for each heading")
        rows[name[1]] = dict(zip(headings, cells, strict=True))
    return headings, rows


def fill_table(table: str, cases: dict[str, Case], digits: int) -> str:
    headings, rows = parse_table(table)
    for name in cases:
        rows.setdefault(name, {headings[0]: f"`{name}`"})
    lines = [f"| {' | '.join(headings)} |", "|---" * len(headings) + "|"]
    for name, row in rows.items():
        filled = cells_of(cases.get(name), digits)
        words = "".join(cell for heading, cell in row.items() if heading not in filled)
        if name in cases or words != f"`{name}`":
            cells = ((row | filled).get(heading, "") for heading in headings)
            lines.append(f"| {' | '.join(cells)} |".replace("  ", " "))
    return "\n".join(lines) + "\n"


def caption_of(run: Run) -> str:
    took = f"{run.seconds} s" if run.seconds < 120 else f"{round(run.seconds / 60)} minutes"
    sentences = [f"`{run.command}` ran on {run.date}, for {took}, on {run.machine}."]
    sentences += [note[0].upper() + note[1:].rstrip(".") + "." for note in run.notes if note]
    return textwrap.fill(" ".join(sentences), 100, break_on_hyphens=False) + "\n"


def matches(name: str, patterns: list[str]) -> bool:
    matching = [each for each in patterns if fnmatchcase(name, each.removeprefix("!"))]
    return bool(matching) and not matching[-1].startswith("!")


def fill_tables(pages: list[str], run: Run) -> list[str]:
    left = dict(run.cases)

    def fill(found: re.Match[str]) -> str:
        names = [name for name in left if matches(name, found[2].split())]
        cases = {name: left.pop(name) for name in names}
        return found[1] + fill_table(found[3], cases, 4 if run.suite in COUNTED_SUITES else 3)

    def caption(found: re.Match[str]) -> str:
        return found[1] + caption_of(run)

    pages = [re.sub(TABLE.format(run.suite), fill, page, flags=re.M) for page in pages]
    if left:
        raise ValueError(f"no table takes {', '.join(left)} of the suite {run.suite}")
    return [re.sub(CAPTION.format(run.suite), caption, page, flags=re.M) for page in pages]


def charted(page: str) -> list[tuple[str, str, float]]:
    """Each case with its peer and ratio, as the page has them. One with no ratio is left out."""
    rows: dict[str, Row] = {}
    for _, _, table in re.findall(TABLE.format(r"\S+"), page, re.M):
        rows |= parse_table(table)[1]
    names = " ".join(re.findall(r"^<!-- chart: (.+) -->$", page, re.M)).split()
    return [
        (name, row["Beside"].replace(r"\|", "|"), float(row["Ratio"].replace(",", "")))
        for name in names
        if (row := rows.get(name, {})).get("Ratio")
    ]
