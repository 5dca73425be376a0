"""Time every feature beside its fastest peer: python -m benchmarks [SECTION...]"""

import argparse
import multiprocessing
import os
import platform
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.speed.harness import CORES, measure_section

SECTIONS = {
    "experience": 1,
    "features": 1,
    "learning": 1,
    "stepping": 1,
    "predicting": 1,
    "networks": 1,
    "exact": 1,
    "reading": 2,
    "automatic": 2,
    "commands": 2,
    "cores": 2,
}
"""Each is a module with a `generate_cases` function, and gets a process with so many cores."""


def describe_machine() -> str:
    info = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", info)
    processor = name[1] if name else platform.machine()
    vectors = " with AVX-512" if "avx512f" in info else ""
    return f"{processor}{vectors}, {len(CORES)} cores, Python {platform.python_version()}."


def replace_section(page: Path, name: str, text: str) -> None:
    section_pattern = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.S)
    page.write_text(
        section_pattern.sub(lambda _: f"{text}\n", page.read_text("utf-8"), count=1), "utf-8"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", default="", help="a pattern that a row's name must match")
    choice.add_argument("--page", type=Path, help="a page to paste the tables into")
    arguments = parser.parse_args()
    for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":  # Let BLAS use all that the CPU has.
        os.environ.pop(name, None)
    print(describe_machine())
    for section in arguments.sections or SECTIONS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            text = process.submit(
                measure_section, section, SECTIONS[section], arguments.only
            ).result()
        if arguments.page:
            replace_section(arguments.page, section, text)
            replace_section(arguments.page, "machine", describe_machine())


if __name__ == "__main__":
    main()
