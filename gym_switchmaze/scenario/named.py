"""The named scenarios, each as the env keywords that it sets."""

from typing import Any


def _side_by_side(drawing: str) -> list[list[str]]:
    rows = [line.split() for line in drawing.strip().splitlines()]
    return [list(layout) for layout in zip(*rows, strict=True)]


SCENARIOS: dict[str, dict[str, Any]] = {
    # Reconstructions: the figures that showed the mazes of Yamamoto et al. are lost.
    "paper-1": {
        "layouts": _side_by_side("""
            S..#....  S..#....
            ...#...#  ...##..#
            ....#...  ..#.#...
            ...##...  ...##...
            ........  ........
            .....#..  .....#..
            ####....  ####....
            #..#.#.G  #..#.#.G
        """),
        "switch_at": [1500],
    },
    "paper-2": {
        "layouts": _side_by_side("""
            S.......  S.#.....
            .......#  .......#
            ..###...  ..###...
            #.......  #.......
            #....#..  #....#..
            #...##..  #.#.##..
            .....#..  .....#..
            .####..G  .####..G
        """),
        "switch_at": [1500],
    },
    # Sutton and Barto, Reinforcement Learning, 2nd edition, examples 8.2 and 8.3.
    "blocking": {
        "layouts": _side_by_side("""
            ........G  ........G
            .........  .........
            .........  .........
            ########.  .########
            .........  .........
            ...S.....  ...S.....
        """),
        "switch_at": [1000],
        "clock": "steps",
    },
    "shortcut": {
        "layouts": _side_by_side("""
            ........G  ........G
            .........  .........
            .........  .........
            .########  .#######.
            .........  .........
            ...S.....  ...S.....
        """),
        "switch_at": [3000],
        "clock": "steps",
    },
}
