"""A table with its title and notes, as plain text, Markdown or LaTeX."""

import re
from dataclasses import dataclass

Columns = dict[str, list[str]]  # each heading, and the cells below it

MARKDOWN_SIGNS = re.compile(r"[\\`*_|<>&$~#]|\](?=[(\[])")
LATEX_SIGNS = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after the \\ that ends a row, these two would open an argument
    "*": "{*}",
    "÷": r"$\div$",
    "≥": r"$\geq$",
    "∞": r"$\infty$",
    "γ": r"$\gamma$",
}
MINUS_SIGN = re.compile(r"(?<![^ }])-(?=\d)")  # a hyphen that starts a number


@dataclass
class Table:
    title: str
    columns: Columns
    notes: list[str]  # on what the columns mean
    remarks: list[str]  # on what the numbers say; an indented one belongs to the one above

    @property
    def rows(self) -> list[tuple[str, ...]]:
        """The headings come first."""
        return [tuple(self.columns), *zip(*self.columns.values(), strict=True)]

    def as_text(self) -> str:
        widths = [max(map(len, cells)) for cells in zip(*self.rows, strict=True)]
        lines = []
        for row in self.rows:
            cells = [cell.rjust(width) for cell, width in zip(row, widths, strict=True)]
            cells[0] = row[0].ljust(widths[0])
            lines.append("  ".join(cells))
        return "\n".join([self.title, "", *lines, *self.notes, "", *self.remarks]).rstrip()

    def as_markdown(self) -> str:
        head, *body = ("| " + " | ".join(map(escape_markdown, row)) + " |" for row in self.rows)
        rule = "|---" + "|--:" * (len(self.columns) - 1) + "|"
        items = []
        for remark in self.remarks:
            indent = "  " if remark.startswith(" ") else ""
            items.append(f"{indent}- {escape_markdown(remark)}")
        paragraphs = [
            escape_markdown(self.title),
            "\n".join([head, rule, *body]),
            *map(escape_markdown, self.notes),
            "\n".join(items),
        ]
        return "\n\n".join(paragraphs).rstrip() + "\n"

    def as_latex(self) -> str:
        """A tabular that needs no package. The title and the notes are comments, for a caption."""
        head, *body = (" & ".join(map(escape_latex, row)) + r" \\" for row in self.rows)
        alignment = "l" + "r" * (len(self.columns) - 1)
        lines = [f"% {escape_latex(line)}" for line in (self.title, *self.notes)]
        lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", head, r"\hline"]
        lines += [*body, r"\hline", r"\end{tabular}"]
        return "\n".join(lines) + "\n"


def on_one_line(text: str) -> str:
    return " ".join(text.split())


def escape_markdown(text: str) -> str:
    return MARKDOWN_SIGNS.sub(r"\\\g<0>", on_one_line(text))


def escape_latex(text: str) -> str:
    escaped = "".join(LATEX_SIGNS.get(sign, sign) for sign in on_one_line(text))
    return MINUS_SIGN.sub("$-$", escaped)
