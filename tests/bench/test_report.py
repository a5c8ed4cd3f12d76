import os
import re
import shutil
import subprocess

import pandas as pd
import pytest

from switchmaze_bench import Results, report, run
from switchmaze_bench.reporting.display import number
from switchmaze_bench.reporting.markup import latex, markdown

NAMES = ["<b>x</b> $\\frac{a_b%$", "../NA"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report") / "out"
    scenarios = [{"name": name, "scenario": "blocking"} for name in NAMES]
    detectors = [{"name": "step-angle", "level": [0.9, 0.99]}, {"name": "oracle", "label": "NA"}]
    run({"runs": 4, "steps": 3000, "scenarios": scenarios, "detectors": detectors}, folder)
    report(folder)
    return folder


def test_files_for_a_paper(folder):
    stems = [f"2-NA-{kind}" for kind in ("trade-off", "curves", "timelines", "mazes")]
    for stem in stems:
        assert (folder / "figures" / f"{stem}.pdf").read_bytes().startswith(b"%PDF")
        assert (folder / "figures" / f"{stem}.png").read_bytes().startswith(b"\x89PNG")
    table = pd.read_csv(folder / "tables" / "leaderboard.csv", keep_default_na=False)
    assert table.iloc[0, :3].tolist() == [NAMES[0], "NA", 1]
    assert [path.name for path in folder.parent.iterdir()] == ["out"]
    assert Results.load(folder).summary["detector"][2] == "NA"


def test_the_page_is_self_contained_and_keeps_names_as_text(folder):
    page = (folder / "report.html").read_text("utf-8")
    assert "&lt;b&gt;x&lt;/b&gt;" in page and "<b>" not in page
    assert {link[:5] for link in re.findall(r'src="([^"]*)', page)} == {"data:"}
    assert {link[0] for link in re.findall(r'href="([^"]*)', page)} == {"#"}


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_opens_in_chromium(folder, tmp_path):
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}"]
    url = (folder / "report.html").as_uri()
    dom = subprocess.run([*command, url], capture_output=True, text=True, timeout=120).stdout
    assert dom.count("<img") == 8 and dom.count("<td>../NA</td>") >= 4 and "<b>" not in dom


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_compiles(folder, tmp_path):
    tables = "".join(path.read_text() for path in (folder / "tables").glob("*.tex"))
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "t.tex").write_text(f"{preamble}\n{tables}\\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, capture_output=True)
    assert (tmp_path / "t.pdf").exists()


def test_markup_is_escaped():
    table = pd.DataFrame({"a": ["a_b% <i> x|y", "[1](z) \\input"]})
    assert markdown(table).splitlines()[2:] == [r"| a\_b% \<i\> x\|y |", r"| [1]\(z) \\input |"]
    assert latex(table).splitlines()[5:7] == [
        r"a\_b\% \textless{}i\textgreater{} x\textbar{}y \\",
        r"{[}1](z) \textbackslash input \\",
    ]


def test_numbers():
    values = [0, 0.01234, 99.94, 1234.5, float("inf"), float("nan")]
    assert [*map(number, values)] == ["0", "0.0123", "99.9", "1,234", "never", "-"]
    assert number(0.998, percent=True) == "99.8%"
