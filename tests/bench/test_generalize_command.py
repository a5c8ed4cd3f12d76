import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

from switchmaze_agents.generalize import TrainingSets
from switchmaze_bench.cli import app
from switchmaze_bench.generalize import problems, run
from switchmaze_bench.generalize.entries import SWEEPS, Entry
from switchmaze_bench.generalize.scores import Scores

MAP = "type octile\nheight 3\nwidth 4\nmap\n....\n.@@.\n....\n"
SCEN = "version 1\n0\tm.map\t4\t3\t0\t0\t3\t2\t5\n0\tm.map\t4\t3\t1\t0\t1\t2\t4\n"


@pytest.fixture
def files(tmp_path):
    texts = {"m.map": MAP, "m.scen": SCEN, "=long.txt": "S.......G\n"}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    return {name: tmp_path / name for name in texts}


def test_all_methods_are_pooled_over_seeds(tmp_path, capsys):
    returned = run(tmp_path, size=10, maps=6, seed=4, seeds=2)
    summary, rows = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("summary", "problems"))
    pd.testing.assert_frame_equal(summary, returned)
    assert ",".join(summary) == "method,problems,success_rate,optimal_rate,steps_mean,seconds"
    assert summary["method"].tolist() == ["q-learning", "sarsa", "iima", "yamane"]
    assert summary["problems"].tolist() == [12] * 4
    assert summary["success_rate"].tolist() == [1] * 4
    iima = rows[rows["method"] == "iima"]
    assert iima["steps"].tolist() == iima["shortest_path"].tolist()
    assert iima["steps"][:6].tolist() != iima["steps"][6:].tolist()
    seeds = pd.read_csv(tmp_path / "seeds.csv")
    assert seeds["seed"].tolist() == [4, 5] * 4
    assert (seeds["offline_seconds"] > 0).tolist() == [False] * 4 + [True] * 4
    assert np.ptp(Image.open(tmp_path / "example.png").convert("L")) > 200
    assert "Breadth-first search" in capsys.readouterr().out


def test_scores_keep_failures_in_the_rates_and_out_of_the_steps():
    scores, entry = Scores(), Entry("iima")
    for seed, steps, optimal in [(0, [4, np.nan], [True, False]), (1, [6, 11], [True, False])]:
        columns = {"seed": seed, "steps": steps, "optimal": optimal, "seconds": 0.5}
        scores.add(entry, pd.DataFrame(columns | {"solved": ~np.isnan(steps)}), 3.0)
    assert scores.pooled([entry]).to_dict("records") == [
        {
            "method": "iima",
            "problems": 4,
            "success_rate": 0.75,
            "optimal_rate": 0.5,
            "steps_mean": 7.0,
            "seconds": 8.0,
            "offline_seconds": 3.0,
            "seconds_per_map": 0.5,
            "success_rate_min": 0.5,
            "success_rate_max": 1.0,
            "optimal_rate_min": 0.5,
            "optimal_rate_max": 0.5,
        }
    ]


def test_the_command_scores_several_files_under_a_cap(files, tmp_path):
    out = tmp_path / "out"
    paths = [files[name] for name in ("m.scen", "=long.txt", "m.map")]
    options = ["--method", "sarsa", "--max-steps", "5", "--start", "0", "0", "--goal", "0", "3"]
    result = CliRunner().invoke(
        app, ["generalize", "--problems", *map(str, paths), *options, "--out", str(out)]
    )
    assert "more than 5 steps, and so fail for every method: 1." in result.output
    rows = pd.read_csv(out / "problems.csv")
    assert rows["file"].tolist() == ["m.scen", "m.scen", "'=long.txt", "m.map"]
    assert rows["steps"].fillna(-1).tolist() == [5, 4, -1, 3]
    summary = pd.read_csv(out / "summary.csv").iloc[0]
    assert summary[["success_rate", "optimal_rate", "steps_mean"]].tolist() == [0.75, 0.75, 4]


def test_a_method_that_solves_nothing_is_still_reported(files, tmp_path):
    options = {"problems": [files["=long.txt"]], "methods": ["q-learning"]}
    capped = run(tmp_path / "capped", max_steps=7, **options).iloc[0]
    assert capped["success_rate"] == 0 and np.isnan(capped["steps_mean"])
    assert run(tmp_path / "lifted", max_steps=0, **options)["steps_mean"].tolist() == [8]


def test_sweeps_get_files_of_their_own(tmp_path, monkeypatch):
    monkeypatch.setitem(SWEEPS, "epsilon", ("epsilon", (0.5, 1.0)))
    monkeypatch.setitem(SWEEPS, "training-maps", ("training_maps", (9, 900)))
    sweeps = ["epsilon", "training-maps"]
    summary = run(tmp_path, size=8, maps=5, methods=["yamane"], sweeps=sweeps)
    epsilon, sizes = (pd.read_csv(tmp_path / f"sweep-{name}.csv") for name in sweeps)
    assert len(summary) == 1
    assert epsilon["epsilon"].tolist() == [0.5, 1.0]
    assert sizes["training_maps"].tolist() == [9, 900]
    assert epsilon["seconds"][0] == sizes["seconds"][1] == pytest.approx(summary["seconds"][0])
    assert (tmp_path / "sweep-epsilon.png").exists()


def test_an_entry_passes_on_its_settings_and_its_share_of_the_maps():
    assert Entry("yamane", 0.7, None, 27).planner(3).settings == {"seed": 3, "epsilon": 0.7}
    assert Entry("iima", None, "regression", 27).planner(3).reward_head == "regression"
    sets = TrainingSets(list(range(900)), list(range(100)))
    shares = [Entry("iima", training_maps=count).share_of(sets) for count in (1, 27, 900)]
    assert [(len(a), len(b)) for a, b in shares] == [(1, 1), (27, 3), (900, 100)]


def test_a_folder_refuses_problems_that_were_edited(files, tmp_path):
    options = {"problems": [files["=long.txt"]], "methods": ["sarsa"]}
    run(tmp_path / "out", **options)
    before = (tmp_path / "out" / "summary.csv").read_text()
    files["=long.txt"].write_text("S.G\n")
    with pytest.raises(ValueError, match="other settings"):
        run(tmp_path / "out", **options)
    assert (tmp_path / "out" / "summary.csv").read_text() == before


def test_too_many_problems_are_refused_unless_maps_takes_the_first(files, monkeypatch):
    monkeypatch.setattr(problems, "MAX_TOTAL_CELLS", 20)
    with pytest.raises(ValueError, match="--maps"):
        problems.read_files([files["m.scen"]], None, None, None)
    ((name, layout),) = problems.read_files([files["m.scen"]], 1, None, None)
    assert (name, layout.goal) == ("m.scen", (2, 3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 1}, "--size"),
        ({"size": 5000}, "--size"),
        ({"size": 1000}, "--maps at size 1000 must be a whole number from 1 to 67"),
        ({"train_size": 500}, "--train-size"),
        ({"maps": 0}, "--maps"),
        ({"seeds": 0}, "--seeds"),
        ({"max_steps": -1}, "--max-steps"),
        ({"methods": ["vin"]}, "--method must be one of"),
        ({"sweeps": ["gamma"]}, "--sweep must be one of"),
        ({"sweeps": ["epsilon"], "methods": ["iima"]}, "varies none"),
        ({"reward_head": "both"}, "--reward-head"),
        ({"start": (0, 0)}, "--problems"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        run(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
