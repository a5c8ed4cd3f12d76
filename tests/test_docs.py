"""The docs' code runs, their links lead somewhere, and the architecture is as they say."""

import ast
import doctest
import re
import runpy
from pathlib import Path

import pytest

from switchmaze_detectors import river_adapter
from switchmaze_detectors.scoring import score as scoring

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PACKAGES = [
    "gym_switchmaze",
    "detectors/switchmaze_detectors",
    "agents/switchmaze_agents",
    "scripts/switchmaze_bench",
]


def blocks(page, language):
    return re.findall(f"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for text in blocks(page, "toml")[:1]:
        Path("experiment.toml").write_text(text, "utf-8")
    Path("page.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    assert runpy.run_path("page.py", run_name="__main__")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("module", [scoring, river_adapter])
def test_docstring_examples(module):
    failed, tried = doctest.testmod(module)
    assert tried and not failed


@pytest.mark.parametrize("level", range(3))
def test_imports_point_one_way(level):
    later = {Path(package).name for package in PACKAGES[level + 1 :]}
    for path in (ROOT / PACKAGES[level]).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                name = getattr(node, "module", None) or node.names[0].name
                assert name.split(".")[0] not in later, path


def test_the_wheel_lists_every_package():
    listed = (ROOT / "setup.cfg").read_text().split()
    for package in map(ROOT.joinpath, PACKAGES):
        for marker in package.rglob("__init__.py"):
            assert ".".join(marker.parent.relative_to(package.parent).parts) in listed
