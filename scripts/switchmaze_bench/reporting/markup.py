"""A table of text as Markdown and as LaTeX, with every cell escaped."""

import re
from collections.abc import Iterable

import pandas as pd

_LATEX = str.maketrans(
    {symbol: f"\\{symbol}" for symbol in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    # After a line break, LaTeX reads these as the break's options.
    | {"[": "{[}", "*": "{*}"}
)


def markdown(table: pd.DataFrame) -> str:
    def line(cells: Iterable[str]) -> str:
        # A bracket starts a link only before a parenthesis; intervals keep theirs unescaped.
        escaped = (re.sub(r"[\\`*_|<>&~$]|(?<=\])\(", r"\\\g<0>", cell) for cell in cells)
        return f"| {' | '.join(escaped)} |\n"

    rule = "|---" * len(table.columns) + "|\n"
    return line(table.columns) + rule + "".join(map(line, table.to_numpy()))


def latex(table: pd.DataFrame) -> str:
    def line(cells: Iterable[str]) -> str:
        return " & ".join(cell.translate(_LATEX) for cell in cells) + " \\\\\n"

    return (
        f"% Needs \\usepackage{{booktabs}}\n\\begin{{tabular}}{{{'l' * len(table.columns)}}}\n"
        f"\\toprule\n{line(table.columns)}\\midrule\n{''.join(map(line, table.to_numpy()))}"
        "\\bottomrule\n\\end{tabular}\n"
    )
