"""The methods paragraph, from a results folder's manifest."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from gym_switchmaze import MAX_EPISODE_STEPS
from gym_switchmaze.scenario.schedule import TIMING
from gym_switchmaze.scenario.settings import DEFAULTS
from switchmaze_bench.reporting.arms import Selection, arm_name
from switchmaze_bench.reporting.display import EARLIER_RULES, has_returns
from switchmaze_bench.reporting.markup import latex_text
from switchmaze_bench.results.analysis import PARTS, world_count
from switchmaze_bench.spec.grids import labelled
from switchmaze_bench.spec.parts import LEARNER, NO_REACTION, RIVER, SB3_AGENTS
from switchmaze_detectors.scoring.summary import RESAMPLES
from switchmaze_detectors.scoring.terms import GRACE, RECOVERY_FACTOR
from switchmaze_detectors.watching.history import RECENT_EPISODES

_CITATIONS = {"switchmaze": "(The SwitchMaze developers)", "agarwal2021": "(Agarwal et al., 2021)"}
_BIBTEX = """@misc{switchmaze,
  author = {{The SwitchMaze developers}},
  title = {{SwitchMaze}},
  note = {Software, version %s},
}
@inproceedings{agarwal2021,
  author = {Agarwal, Rishabh and Schwarzer, Max and Castro, Pablo Samuel and Courville, Aaron
            and Bellemare, Marc G.},
  title = {Deep Reinforcement Learning at the Edge of the Statistical Precipice},
  booktitle = {Advances in Neural Information Processing Systems},
  year = {2021},
}
"""
#: The terms of scoring in words: by default, and with a value.
_TERMS = {
    "horizon": ("after a switch", "within {:,.0f} steps of a switch"),
    "grace": (f"{GRACE} steps", "{:,.0f} steps"),
    "warm_up": ("a third of the time to the first switch", "{:,.0f} ticks of the schedule's clock"),
    "recovery_factor": (f"{RECOVERY_FACTOR:g} times", "{:g} times"),
}
#: A scenario's keys that have words of their own. Any other is listed, unless it has its default.
_IN_WORDS = {"name", "family", "mazes", "worlds", "env", "observation", "episodes", "steps"}
_IN_WORDS |= {"clock", *TIMING}
_USUAL = DEFAULTS | {"max_episode_steps": MAX_EPISODE_STEPS, "env_keywords": {}, "phases": []}


def methods_files(selection: Selection, measures: Sequence[str]) -> dict[str, str]:
    """The paragraph as text and as LaTeX, and its references. `measures` go across scenarios."""
    parts = _design(selection), _scoring(selection), _statistics(selection, measures)
    text = " ".join(sentence for part in parts for sentence in part)
    tex = latex_text(text)
    for key, citation in _CITATIONS.items():
        tex = tex.replace(f" {citation}", f"~\\cite{{{key}}}")
    return {
        "paragraph.txt": f"{text}\n",
        "paragraph.tex": f"{tex}\n",
        "switchmaze.bib": _BIBTEX % latex_text(selection.whole.versions["gym-switchmaze"]),
    }


def _design(selection: Selection) -> Iterator[str]:
    settings, versions = selection.shown.settings, selection.whole.versions
    names = [each["name"] for key in PARTS for each in settings[f"{key}s"]]
    used = {"python": "Python", "gymnasium": "Gymnasium"}
    if {*names} & {*SB3_AGENTS}:
        used["stable-baselines3"] = "Stable-Baselines3"
    if any(name.startswith(RIVER) for name in names):
        used["river"] = "river"
    packages = _listed([f"{name} {versions[key]}" for key, name in used.items() if key in versions])
    ours = f"SwitchMaze {versions['gym-switchmaze']} {_CITATIONS['switchmaze']}"
    yield f"We used {ours}, with {packages}."
    first, runs = settings["seed"], settings["runs"]
    in_words = _IN_WORDS | _shared_terms(settings["scenarios"])
    yield from (_scenario(each, runs, in_words) for each in settings["scenarios"])
    for key in PARTS:
        parts, ran = settings[f"{key}s"], len(selection.whole.settings[f"{key}s"])
        if parts and (ran > 1 or parts[0]["name"] != NO_REACTION):
            shown = f" shown, of {ran} that were run," if len(parts) < ran else ""
            verb = f"s{shown} were" if len(parts) > 1 else f"{shown} was"
            yield f"The {key}{verb} {_listed([*map(_part, parts)])}."
    seeds = f"the seeds {first} to {first + runs - 1}" if runs > 1 else f"the seed {first}"
    yield f"Each combination ran in each scenario with {seeds}, and otherwise default settings."
    if failed := len(selection.whole.failures):
        yield f"Of the experiment's runs, {failed:,} failed and were left out."
    if budgets := settings["false_alarm_budget"]:
        yield (
            f"Detectors were calibrated on other seeds to {_listed([f'{x:g}' for x in budgets])} "
            "false alarms per 10,000 steps."
        )


def _shared_terms(scenarios: list[dict[str, Any]]) -> set[str]:
    return {key for key in _TERMS if len({each.get(key) for each in scenarios}) == 1}


def _scenario(scenario: dict[str, Any], runs: int, in_words: set[str]) -> str:
    count, world = min(world_count(scenario), runs), scenario.get("env", "several environments")
    if mazes := scenario["mazes"][:runs]:
        sizes = {f"{len(rows)}x{len(rows[0])}" for rows in (maze[0].split() for maze in mazes)}
        layouts = " or ".join(map(str, sorted({*map(len, mazes)})))
        world = f"a maze of {' or '.join(sorted(sizes))} cells and {layouts} layout"
        world += "s" * (layouts != "1") + f", with the {scenario['observation']} observation"
    if count > 1:
        world += f", in {count} variants that the runs took in turn"
    options = [
        f"{key} = {_plain(value)}"
        for key, value in scenario.items()
        if key not in in_words and value not in (None, _USUAL.get(key))
    ]
    units = [f"{scenario[unit]:,} {unit}" for unit in ("episodes", "steps") if scenario[unit]]
    length = " or ".join(units) + ", whichever came first" * (len(units) > 1)
    world += f" ({'; '.join(options)})" if options else ""
    timing = _timing(scenario, runs)
    return f"The scenario {scenario['name']} was {world}. It {timing}, in runs of {length}."


def _timing(scenario: dict[str, Any], runs: int) -> str:
    clock = scenario.get("clock", "steps")
    if every := scenario.get("switch_every"):
        return f"switched every {every:,} {clock}"
    if rate := scenario.get("switch_rate"):
        return f"switched at random, on average every {1 / rate:,g} {clock}"
    if ticks := scenario.get("switch_at"):
        return f"switched after {_listed([f'{tick:,}' for tick in ticks])} {clock}"
    worlds = scenario.get("worlds", ())[:runs]
    if ticks := [tick for each in worlds for tick in each.get("switch_at", ())]:
        return f"switched after {min(ticks):,} to {max(ticks):,} {clock}"
    return "had no scheduled switch"


def _scoring(selection: Selection) -> Iterator[str]:
    results = selection.shown
    if results.format == 1:
        yield EARLIER_RULES
        return
    scenarios = results.settings["scenarios"]

    def term(key: str) -> str:
        (usual, given), value = _TERMS[key], scenarios[0].get(key)
        if key not in _shared_terms(scenarios):
            return f"{usual} (unless the scenario sets {key})"
        return usual if value is None else given.format(float(value)).replace("inf ", "remaining ")

    if results.settings["detectors"]:
        yield (
            f"The first alarm {term('horizon')} was a hit, and any in the {term('grace')} after "
            f"it were ignored. All others were false, once {term('warm_up')} had passed. Median "
            "delays count misses as infinite. Skill is the share of the time allowed by which a "
            "detector alarmed sooner than by chance."
        )
    if len(results.control_runs):
        yield "Runs were repeated with no switch, as a control for chance."
    if results.summary["excess_steps"].notna().any():
        yield (
            "Excess steps are those beyond the best policy's, from the first switch on. In a maze "
            f"with no target return, an agent had recovered when {RECENT_EPISODES} episodes took "
            f"at most {term('recovery_factor')} that policy's steps."
        )
    if any(map(has_returns, scenarios)):
        yield (
            "Regret is the return lost from a switch to the next, against the optimum where that "
            "is known and otherwise against the best arm."
        )
    if "forgetting" in results.summary and results.summary["forgetting"].notna().any():
        yield (
            f"Forgetting is how much worse the first {RECENT_EPISODES} episodes of a return to a "
            f"phase were than the last {RECENT_EPISODES} of the visit before."
        )


def _statistics(selection: Selection, measures: Sequence[str]) -> Iterator[str]:
    suites = any(world_count(each) > 1 for each in selection.shown.settings["scenarios"])
    units = "runs, or of variants where a scenario has them" if suites else "runs"
    yield f"Intervals are 95% bootstrap percentiles, from {RESAMPLES:,} resamples of {units}."
    if selection.shown.settings["detectors"]:
        yield "They also cover Wilson's for detection rates, and Poisson's for few false alarms."
    yield "Differences between arms are paired by seed."
    if "steps_low" in selection.shown.curves:
        yield (
            "Bands around curves are 95% t intervals over runs, for steps on a logarithmic scale. "
            "Both are averaged over more episodes the further they are from the switch."
        )
    if measures:
        yield (
            "Across scenarios we give the interquartile mean and the probability of improvement, "
            f"with resamples stratified by scenario {_CITATIONS['agarwal2021']}."
        )
    if "detection" in measures:
        yield (
            "A run's detection score is its skill, and the reference is "
            f"{selection.reference['detector']} with the same agent and reaction."
        )
    if "recovery" in measures:
        yield (
            "A run's recovery score is its excess steps or regret, scaled from 0 for the "
            "scenario's worst run to 1 for its best, and the reference is "
            f"{arm_name(*selection.reference_learner)}."
        )


def _part(part: dict[str, Any]) -> str:
    """Its label, and what that stands for if it does not say."""
    given = part["parameters"] | ({"observation": seen} if (seen := part["observation"]) else {})
    name = "q-learning where it fits, or policy-search" if part["name"] == LEARNER else part["name"]
    full = labelled(name, {key: value.strip("'") for key, value in given.items()})
    # A label may list the same settings in another order.
    return part["label"] if sorted(full) == sorted(part["label"]) else f"{part['label']} ({full})"


def _plain(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False).replace('"', "")


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))
