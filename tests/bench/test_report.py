import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from gym_switchmaze import Switch
from switchmaze_bench import Results, report, run
from switchmaze_bench.reporting.display import number
from switchmaze_bench.reporting.figures import figures_of
from switchmaze_bench.reporting.markup import latex, markdown
from switchmaze_bench.results.rows import COLUMNS, curve_rows
from switchmaze_bench.running.ledger import _mean_curves
from switchmaze_detectors import History
from switchmaze_detectors.scoring.summary import KEYS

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


@pytest.mark.parametrize(
    ("resave", "message"),
    [
        (lambda text: "\ufeff" + text.replace("\n", "\r\n") + ",,,\r\n", None),
        (lambda text: text.replace(",", ";").replace(".", ","), "UTF-8 CSV with commas"),
        (lambda text: text.replace(",1.0,", ',"1,0",'), "holds text where numbers belong"),
        (lambda text: text.replace("../NA", "#N/A"), "no scenario '#N/A'"),
        (lambda text: text.replace("delay_median,", "median,"), "no column delay_median"),
    ],
)
def test_a_summary_saved_again_by_a_spreadsheet(folder, tmp_path, resave, message):
    path = shutil.copytree(folder, tmp_path / "copy") / "summary.csv"
    path.write_bytes(resave(path.read_text("utf-8")).encode())
    if message is None:
        assert len(Results.load(path.parent).summary) == 6 and report(path.parent).exists()
    else:
        with pytest.raises(ValueError, match=f"(?s)summary.csv is not as .*{message}"):
            report(path.parent)


def test_every_arm_is_drawn_and_told_apart():
    agent = {
        "name": "q-learning",
        "label": "a long name " * 5,
        "alpha": [n / 31 for n in range(1, 31)],
    }
    results = run(
        {"runs": 1, "steps": 1500, "scenarios": "blocking", "agents": [agent], "detectors": []}
    )
    figures = dict(figures_of(results, results.settings["scenarios"][0]))
    labels = []
    for legend in (figures[name].legends[0] for name in ("curves", "curves-2")):
        looks = {(line.get_color(), line.get_linestyle()) for line in legend.get_lines()}
        assert len(looks) == len(legend.get_texts())
        labels += [text.get_text() for text in legend.get_texts()]
    assert len(set(labels)) == 30


def test_a_curve_shows_copies_that_are_stuck():
    ends, switches = np.arange(1, 41) * 14, (Switch(140, 10, 1, 14, 1),)
    copies = [History(560, {}, switches, ends), History(560, {}, switches, ends[:11])]
    (row,) = curve_rows([History(1120, {}, switches, copies=copies)])["curves"]
    curve = _mean_curves([[(dict.fromkeys(KEYS, "") | row)[name]] for name in COLUMNS["curves"]])
    assert curve["episode"].tolist() == list(range(-10, 30))
    assert curve["steps_mean"].tolist() == [14] * 11 + [(14 + 406) / 2] * 29
