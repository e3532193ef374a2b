"""Writes a release's lists of promises: `python -m tests.compatibility.freeze CHECKOUT NAME`.

CHECKOUT holds the release, with its own `.venv`. A new folder NAME starts with the newest folder's inputs.
"""

import argparse
import re
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent

# `tests` is a namespace package, so the release's own rig is found first, and this folder after it.
IN_RELEASE = """
import sys
from pathlib import Path
checkout, this_checkout, folder = sys.argv[1:]
sys.path[:0] = [checkout, this_checkout]
from tests.compatibility.freeze import write_lists
write_lists(Path(checkout), Path(folder))
"""


def releases():
    return sorted(
        HERE.glob("release-*"), key=lambda folder: [int(part) for part in folder.name[8:].split(".")]
    )


def write_lists(checkout, folder):
    from tests.compatibility.surface import TOPICS
    from tests.compatibility.surface.chart import values_without_a_sample

    if missing := values_without_a_sample(checkout, folder / "inputs"):
        sys.exit(f"Add these to {folder}/inputs/chart-values.yaml, and run this again: {', '.join(missing)}")
    for topic, describe in TOPICS.items():
        lines = sorted(set(describe(checkout, folder / "inputs")))
        (folder / f"{topic}.txt").write_text("".join(f"{line}\n" for line in lines))
        print(f"{topic}: {len(lines)} lines")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("name", help="such as release-2 or release-2.1")
    options = parser.parse_args()
    checkout, folder = options.checkout.resolve(), HERE / options.name
    if not re.fullmatch(r"release-\d+(\.\d+)*", options.name):
        parser.error(f"a name is like release-2 or release-2.1, not {options.name}")
    if not (python := checkout / ".venv" / "bin" / "python").exists():
        parser.error(f"{python} is missing: run `make lint` in that checkout")
    if not folder.exists():
        shutil.copytree(releases()[-1] / "inputs", folder / "inputs")
    sys.exit(subprocess.run([python, "-BP", "-c", IN_RELEASE, checkout, HERE.parents[1], folder]).returncode)


if __name__ == "__main__":
    main()
