"""One table of finished output folders, with the seeds that a mean would hide."""

from pathlib import Path

import numpy as np
import tyro

from reinforce_lab import load_results
from reinforce_lab.report.table import number, with_interval


def main(folders: tuple[Path, ...], /) -> None:
    """Print the first table in docs/results.md."""
    columns = "last-50 return | median | three worst seeds | solved | median episode solved"
    print(f"| task | method | {columns} |\n" + "|---" * 7 + "|")
    for results in map(load_results, folders):
        for method, summary in results.summary.items():
            final, solved_at = summary["final_return"], summary["solved_at"]
            median = np.median([episode or np.inf for episode in solved_at])
            solved = f"{sum(map(bool, solved_at))}/{len(solved_at)}"
            cells = (
                f"{results.task_name} | `{method}`",
                with_interval(final),
                number(final["median"]),
                ", ".join(f"{each:.0f}" for each in sorted(final["per_seed"])[:3]),
                "" if results.reward_threshold is None else solved,
                f"{median:g}" if median < np.inf else "",
            )
            print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    tyro.cli(main)
