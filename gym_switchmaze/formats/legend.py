"""What the letters and numbers in a user's maze mean."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from gym_switchmaze.runtime import checks

FREE, WALL, START, GOAL = range(4)
MEANINGS = ("free", "wall", "start", "goal")
#: F and H are FrozenLake's ice and holes.
USUAL = {
    **dict.fromkeys([*".0F", "False", "FALSE", "false"], FREE),
    **dict.fromkeys([*"#1H", "True", "TRUE", "true"], WALL),
    **dict.fromkeys("Ss2", START),
    **dict.fromkeys("Gg3", GOAL),
}
_MOST_SUGGESTED = 8


class Legend:
    """The `usual` letters, overridden by a user's own. A blank cell is written as a space."""

    def __init__(self, own: Any = None, usual: Mapping[str, int] = USUAL) -> None:
        if not isinstance(own, Mapping | None):
            raise ValueError(f'legend must be a dict, such as {{"X": "wall"}}; got {own!r}')
        self.own = {
            str(cell).strip() or " ": checks.one_of(f"the legend's {cell!r}", meaning, MEANINGS)
            for cell, meaning in (own or {}).items()
        }
        self.letters = {**usual, **{cell: MEANINGS.index(word) for cell, word in self.own.items()}}

    def code_of(self, cell: str) -> int | None:
        """The meaning of a letter, or of a number however it is written; None if it has none."""
        cell = cell.strip() or " "
        if cell not in self.letters and not cell.isdigit():  # 01 is two cells run together
            try:
                cell = f"{float(cell.replace(',', '.')) + 0:.17g}"
            except ValueError:
                cell = cell.strip("'")
        return self.letters.get(cell)

    def knows(self, cells: Iterable[str]) -> bool:
        return all(self.code_of(cell) is not None for cell in set(cells))

    def advice(self, cells: Iterable[str]) -> str:
        """A legend that would read these cells, with a guess at what each unknown one means."""
        counts = Counter(cell.strip() or " " for cell in cells)
        codes = {cell: self.code_of(cell) for cell in counts}
        missing = [MEANINGS[code] for code in (START, GOAL) if code not in codes.values()]
        if counts["F"] == 1 and "goal" in missing:  # more likely a finish than ice
            codes["F"] = None
        unknown = [cell for cell, _ in counts.most_common() if codes[cell] is None]
        guesses, walled = {}, WALL in codes.values()
        for cell in unknown[:_MOST_SUGGESTED]:
            if counts[cell] == 1 and cell != " " and missing:
                guesses[cell] = missing.pop(-1 if cell in "BEeFf*." else 0)
            else:
                guesses[cell] = "free" if walled or cell in " -_" else "wall"
                walled |= guesses[cell] == "wall"
        if not guesses:
            return ""
        shown = json.dumps(self.own | guesses, ensure_ascii=False)[:300]
        return f"; if it is no typo, say what it means, as in legend={shown}"
