"""The code in the docs and docstrings runs, and their links lead somewhere."""

import doctest
import inspect
import re
import runpy
from importlib import import_module
from itertools import chain
from pathlib import Path

import pytest

from gym_switchmaze.rules import rule
from gym_switchmaze.vector import SwitchMazeVectorEnv
from switchmaze_detectors import score

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PACKAGES = ["gym_switchmaze", "switchmaze_detectors", "switchmaze_agents", "switchmaze_bench"]
PACKAGES += ["switchmaze_agents.sb3", "switchmaze_agents.generalize"]


def found(history, **options):
    return score(history, **options)["detection_rate"][0] == 1


#: What each page's code is there to show, given the names that it leaves.
SHOWS = {
    "README.md": lambda names: found(names["history"], horizon=50),
    "agents.md": lambda names: found(names["history"]) and found(names["histories"][:10]),
    "alarms.md": lambda names: (
        found(names["again"]) and 9 in names["auto"].explain()["next_obs_now"].tolist()
    ),
    "architecture.md": lambda names: found(names["history"]),
    "detectors.md": lambda names: found(names["history"]) and names["step"] == 11_000,
    "environment.md": lambda names: names["env"].unwrapped.switches[0].step == 100,
    "experiments.md": lambda names: names["results"].leaderboard["detector"][0] == "auto",
    "generalization.md": lambda names: names["route"].solved,
    "integrations.md": lambda names: found(names["history"]),
    "mapper.md": lambda names: len(names["history"].switches) == 1,
    "mazes.md": lambda names: names["pixels"].shape[2] == 3,
    "phases.md": lambda names: score(names["history"])["return_before"][0] > 200,
    "reactions.md": lambda names: names["jitter"].count == 1,
    "reports.md": lambda names: (
        "Forgetting, steps" in (page := names["page"].read_text("utf-8"))
        and "the reference is sga, reset on oracle" in page
    ),
    "sb3.md": lambda names: found(names["callback"].history),
    "scoring.md": lambda names: names["table"]["delay_median"][0] == 4,
    "tutorial.md": lambda names: (
        names["results"].leaderboard.query("reaction == 'none'")["detector"].tolist()
        == ["auto", "OddEpisode"] * 2
        and all(
            (names["page"].parent / path).exists()
            for path in re.findall(
                r"(?:figures|tables|methods)/[\w-]+\.\w+", (ROOT / "docs/tutorial.md").read_text()
            )
        )
        and len(Path("page.py").read_text().splitlines()) < 60
    ),
}


def blocks(page, language):
    return re.findall(f"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for text in blocks(page, "toml")[:1]:
        Path("experiment.toml").write_text(text, "utf-8")
    Path("page.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    names = runpy.run_path("page.py", run_name="__main__")
    printed = capsys.readouterr().out
    # A comment after `print` shows the output, up to any colon.
    for shown in re.findall(r"^print\(.*\)  # ([^:\n]*)", Path("page.py").read_text("utf-8"), re.M):
        assert shown in printed
    assert SHOWS[page.name](names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def public(package):
    module = import_module(package)
    return [getattr(module, name) for name in module.__all__]


PUBLIC = [SwitchMazeVectorEnv, rule, *chain.from_iterable(map(public, PACKAGES))]
CLASSES = list(filter(inspect.isclass, PUBLIC))


@pytest.mark.parametrize("kind", CLASSES, ids=lambda kind: kind.__name__)
def test_help_is_enough(kind):
    text = kind.__doc__
    assert ">>>" in text and "References\n" in text
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"^ *(\w+(?:, \w+)*)$", text, re.M))))
    parameters = inspect.signature(kind).parameters.values()
    assert {each.name for each in parameters if "VAR" not in each.kind.name} <= documented


@pytest.mark.parametrize(
    "thing",
    [each for each in PUBLIC if callable(each) and ">>>" in each.__doc__],
    ids=lambda each: each.__name__,
)
def test_docstring_examples(thing):
    names = vars(import_module(thing.__module__)).copy()
    test = doctest.DocTestParser().get_doctest(thing.__doc__, names, thing.__name__, None, 0)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert tried and not failed
