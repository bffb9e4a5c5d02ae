"""Rebuild docs/figures by running the commands that the docs print, and run the tour again.

A link to figures/NAME/FILE means output/NAME/FILE, and figures/default/FILE means output/FILE.
"""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat

TOUR = Path("docs/tour.ipynb")
PAGES = "README.md", "docs/results.md", "docs/estimators.md", "docs/exercises.md"


def main() -> None:
    text = "\n".join(Path(page).read_text(encoding="utf-8") for page in PAGES)
    links = set(re.findall(r"\((?:docs/)?figures/([\w-]+)/([\w.]+)\)", text))
    for line in dict.fromkeys(re.findall(r"^python (\w+\.py.*)$", text, re.MULTILINE)):
        arguments = shlex.split(line, comments=True)
        named = re.search(r"--output-dir output/([\w-]+)", line)
        its_folder = named[1] if named else "default"
        if any(folder == its_folder for folder, _ in links):
            print(f"\n$ python {shlex.join(arguments)}", flush=True)
            if arguments[0] == "reinforce_with_baseline.py":
                arguments.append("--resume")
            subprocess.run([sys.executable, *arguments], check=True)
    for folder, name in links:
        target = Path("docs/figures", folder, name)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path("output", "" if folder == "default" else folder, name), target)
    refresh_tour()


def refresh_tour() -> None:
    notebook = nbformat.read(TOUR, as_version=4)
    nbclient.execute(notebook, cwd=str(TOUR.parent), record_timing=False)
    notebook.metadata.pop("language_info", None)  # it names the Python that happened to run it
    nbformat.write(notebook, TOUR)


if __name__ == "__main__":
    main()
