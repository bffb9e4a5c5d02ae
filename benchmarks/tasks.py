"""One table of finished output folders, with the seeds that a mean would hide."""

from pathlib import Path

import numpy as np
import tyro

from reinforce_lab import load_results
from reinforce_lab.report.numbers import number, with_interval
from reinforce_lab.report.table import solved_cell


def main(folders: tuple[Path, ...], /) -> None:
    """Print the table of six tasks in docs/results.md."""
    print("| task | method | last-50 return | worst seed | solved | median episode solved |")
    print("|---|---|---|---|---|---|")
    for results in map(load_results, folders):
        for method, summary in results.summary.items():
            final = summary["final_return"]
            median = np.median([episode or np.inf for episode in summary["solved_at"]])
            cells = [
                results.task_name,
                f"`{method}`",
                with_interval(final),
                number(np.array(final["per_seed"], float).min()),
                solved_cell(results, method),
                f"{median:g}" if median < np.inf else "",
            ]
            print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    tyro.cli(main)
