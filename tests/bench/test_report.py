import os
import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from switchmaze_bench import Results, report, run
from switchmaze_bench.reporting.arms import Selection
from switchmaze_bench.reporting.display import number
from switchmaze_bench.reporting.figures import figures_across, figures_of, learning_curves
from switchmaze_bench.reporting.looks import looks_of
from switchmaze_bench.reporting.markup import latex, latex_text, markdown
from switchmaze_bench.reporting.methods import methods_files
from switchmaze_bench.reporting.plotting import style
from switchmaze_bench.results.analysis import PARTS
from switchmaze_detectors.scoring.summary import KEYS

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1" / "results"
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
    assert dom.count("<img") == 9 and dom.count("<td>../NA</td>") >= 4 and "<b>" not in dom


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_compiles(folder, tmp_path):
    tables = "".join(path.read_text() for path in folder.glob("*/*.tex"))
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
    assert latex_text("95% of {a_b} <c>") == r"95\% of \{a\_b\} \textless{}c\textgreater{}"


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
    figures, _ = drawn(results)
    legends = [legend_of(figures[name]) for name in ("curves", "curves-2", "curves-3")]
    assert len({label for legend in legends for label in legend}) == 30
    for legend in legends:
        colours, markers, _ = zip(*legend.values(), strict=True)
        assert len({*colours}) == len({*markers}) == len(legend)


def drawn(results, reference=None, **chosen):
    """The first scenario's figures and those across scenarios, and the selection behind them."""
    selection, looks = Selection.of(results, chosen, reference), looks_of(results.settings)
    with style():
        figures = dict(figures_of(selection.shown, results.settings["scenarios"][0], looks))
        return figures | dict(figures_across(selection.across(), looks)), selection


def legend_of(figure):
    (legend,) = figure.legends
    return {
        text.get_text(): (line.get_color(), line.get_marker(), line.get_linestyle())
        for text, line in zip(legend.get_texts(), legend.get_lines(), strict=True)
    }


@pytest.fixture(scope="module")
def contest():
    scenario = {"name": "blocking", "switch_every": 1000, "slip": [0, 0.1], "warm_up": 50}
    detectors = ["oracle", {"name": "overdue", "label": "late"}]
    parts = {"agents": ["sga", "random"], "detectors": detectors, "reactions": ["none", "reset"]}
    return run({"runs": 4, "seed": 3, "steps": 3000, "scenarios": scenario, **parts}, jobs=1)


def test_an_arm_looks_the_same_in_every_figure_and_selection(contest):
    whole, _ = drawn(contest)
    some, _ = drawn(contest, agent="random", detector="oracle")
    curves, arm = legend_of(whole["curves"]), "random, reset on oracle"
    assert len({look[1:] for look in curves.values()}) == len(curves) == 6  # in grey too
    assert legend_of(some["curves"]) == {name: curves[name] for name in ("random", arm)}
    assert legend_of(whole["trade-off"])[arm] == legend_of(some["trade-off"])[arm] == curves[arm]
    for kind in "timelines", "detection", "recovery":
        line = some[kind].axes[0].lines[-1]
        assert (line.get_color(), line.get_marker()) == curves[arm][:2]
    assert {round(each.get_figwidth(), 6) for each in whole.values()} == {3.25}


def test_choosing_arms_and_the_reference(contest):
    chosen = Selection.of(contest, {"detector": ["late"]}, ["random", "reset"])
    assert chosen.shown.leaderboard["rank"].tolist() == [1] * 8
    compared = chosen.shown.comparisons.set_index([*KEYS, "versus"])["difference"]
    excess = contest.runs.groupby(KEYS)["excess_steps"].mean()["blocking(slip=0)"]
    for arm, versus, other in (
        (("sga", "late", "none"), "reset", ("sga", "late", "reset")),
        (("sga", "late", "none"), "random", ("random", "late", "none")),
    ):
        difference = compared["blocking(slip=0)", *arm, versus]
        assert difference == pytest.approx(excess[arm] - excess[other])
    recovery = chosen.across()["recovery"].set_index(PARTS)
    assert recovery.index[recovery["reference"]].tolist() == [("random", "reset", "late")]
    whole = Selection.of(contest, {}, None).across()["recovery"].set_index(PARTS)
    assert recovery["iqm_low"].equals(whole["iqm_low"][recovery.index])
    waits = Selection.of(contest, {}, "late").shown.comparisons.query("varies == 'detector'")
    assert len(waits) and {*waits["versus"]} == {"late"} and (waits["difference"] < 0).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"detectors": "auto"}, r"chosen detector must be one of step-angle, .*NA; got 'auto'"),
        ({"detectors": "step-angle", "reference": "NA"}, "reference.* shown.* got 'NA'"),
        ({"reference": ["NA", "step-angle(level=0.9)"]}, "reference has one detector"),
        ({"width": 1}, "width must be"),
    ],
)
def test_a_wrong_choice_writes_nothing(folder, tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        report(folder, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_report_replaces_only_the_last_ones_files(folder, tmp_path, switchmaze):
    shutil.copytree(folder, tmp_path / "paper")
    (tmp_path / "paper" / "tables" / "mine.tex").write_text("mine")
    switchmaze("report", FORMAT_1, "--out", "paper", "--reference", "step-angle", "--width", 5)
    tables = {path.stem for path in (tmp_path / "paper" / "tables").iterdir()}
    assert tables == {"mine", "leaderboard", "recovery", "comparisons"}
    assert len([*(tmp_path / "paper" / "figures").iterdir()]) == 8
    assert Image.open(tmp_path / "paper/figures/1-blocking-curves.png").width == 1500
    compared = pd.read_csv(tmp_path / "paper/tables/comparisons.csv")
    assert compared["Difference"].tolist() == ["'-682 [-1,799, -99]"]
    methods = (tmp_path / "paper/methods/paragraph.txt").read_text("utf-8")
    assert "SwitchMaze 0.1.0" in methods and "earlier rules" in methods


def test_the_methods_say_what_was_run(contest):
    selection = Selection.of(contest, {"agent": "sga"}, "late")
    files = methods_files(selection, [*selection.across()])
    for words in (
        "blocking(slip=0.1) was a maze of 6x9 cells and 2 layouts, with the local observation "
        "(slip = 0.1). It switched every 1,000 steps, in runs of 3,000 steps.",
        "The agent shown, of 2 that were run, was sga.",
        "The detectors were oracle and late (overdue).",
        "the seeds 3 to 6",
        "once 50 ticks",
        "Forgetting is",
        "the reference is late with",
    ):
        assert words in files["paragraph.txt"]
    cited = re.findall(r"\\cite\{(\w+)", files["paragraph.tex"])
    assert cited == re.findall(r"@\w+\{(\w+)", files["switchmaze.bib"]) and len(cited) == 2


def test_a_curve_has_its_band_and_fades_where_most_runs_hold():
    arm = {"agent": "a", "reaction": "none", "detector": "any"}
    curve = {"episode": [-1, 0, 1, 2], "runs": [4, 4, 2, 1], "steps_mean": [10, 50, 30, 20]}
    curve |= {"steps_low": [9, 40, 20, 10], "steps_high": [11, 60, 45, 40]}
    looks = {("a", "none", "any"): {"color": "red", "marker": "o"}}
    (axes,) = learning_curves(pd.DataFrame(arm | curve), "steps", True, looks).axes
    faint, solid, _ = (line.get_ydata() for line in axes.lines)
    assert (solid.tolist(), faint.tolist()) == ([10, 50, 30], [30, 20])
    assert {*axes.collections[0].get_paths()[0].vertices[:, 1]} == {9, 40, 20, 11, 60, 45}
