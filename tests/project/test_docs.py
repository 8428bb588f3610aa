import re
import runpy
from pathlib import Path

import pytest

import evalkit
from evalkit_plugins.analysis import open_workspace, query
from support import BASIC, ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def test_the_command_reference_is_current():
    script = runpy.run_path(ROOT / "docs" / "write_command_reference.py")
    assert script["PAGE"].read_text() == script["page"](), "run docs/write_command_reference.py"


@pytest.mark.parametrize("table", ["runs", "systems", "cases", "results", "metrics", "checks"])
def test_the_documented_columns_are_the_real_ones(table):
    section = (ROOT / "docs" / "store.md").read_text().split(f"## `{table}`")[1].split("\n## ")[0]
    documented = re.findall(r"`(\w+)`", "".join(re.findall(r"^\|[^|]+", section, re.MULTILINE)))
    with open_workspace([BASIC]) as workspace:
        columns, _ = query(workspace, f"from {table}")
    assert sorted(documented) == sorted(columns)
    assert table not in evalkit.SCHEMAS or evalkit.SCHEMAS[table].names == columns


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^):#]+)[)#]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(("page", "code"), [("commands.md", 0), ("gate.md", 3)])
def test_the_settings_shown_are_accepted(cli, page, code):
    [settings] = re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    Path("evalkit.toml").write_text(settings)
    cli("gate", BASIC, "--baseline", BASIC, code=code)
