"""Tables and text as Markdown and as LaTeX, with all of it escaped."""

import re
from collections.abc import Iterable

import pandas as pd

# What pandas leaves alone. After a line break, LaTeX reads the last two as the break's options.
_LATEX = str.maketrans(
    {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
)


def markdown(table: pd.DataFrame) -> str:
    def line(cells: Iterable[str]) -> str:
        # A bracket starts a link only before a parenthesis; intervals keep theirs unescaped.
        escaped = (re.sub(r"[\\`*_|<>&~$]|(?<=\])\(", r"\\\g<0>", cell) for cell in cells)
        return f"| {' | '.join(escaped)} |\n"

    rule = "|---" * len(table.columns) + "|\n"
    return line(table.columns) + rule + "".join(map(line, table.to_numpy()))


def latex(table: pd.DataFrame) -> str:
    body = table.to_latex(index=False, escape=True).translate(_LATEX)
    return f"% Needs \\usepackage{{booktabs}}\n{body}"


def latex_text(text: str) -> str:
    cell = pd.DataFrame([text]).style.hide().hide(axis="columns").format(escape="latex")
    return cell.to_string().strip().translate(_LATEX)
