import runpy
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "scripts" / "examples").glob("*.py"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_each_example_is_short_and_its_first_detector_finds_the_switch(path):
    assert len(path.read_text().splitlines()) < 40
    names = runpy.run_path(str(path))
    assert names["table"].detection_rate[0] == 1
    if "callback" in names:
        history = names["callback"].history
        assert history.episode_lengths[: history.switches[0].episode][-100:].mean() < 16
