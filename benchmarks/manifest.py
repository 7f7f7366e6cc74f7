"""What reading a manifest costs, and how fast one that is past a limit is refused.

    python benchmarks/manifest.py

Each table is read in a fresh process. Times leave out the imports; peak memory includes them.
"""

from __future__ import annotations

import datetime
import re
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, repeat
from pathlib import Path

import openpyxl

from monai_temporal.data.tables import MAX_ROWS, MAX_VISITS, read_manifest
from monai_temporal.utils.errors import InputError

HEADER = ["image", "patient_id", "date", "ventilation", "view", "sex", "age", "notes"]
DATES = [(datetime.date(2020, 1, 1) + datetime.timedelta(n)).strftime("%d/%m/%Y") for n in range(1000)]


def cohort(rows: int, *, visits: int = 4) -> Iterator[list[str]]:
    yield HEADER
    for n in range(rows):
        patient = n // visits
        yield [f"films/{n}.png", f"{patient:07}", DATES[n % 1000], ("no", "yes")[patient % 2], "AP", "F", "61", "seen"]


def write_csv(path: Path, table: Iterable[list[str]]) -> None:
    with path.open("w") as file:
        file.writelines(",".join(row) + "\n" for row in table)


def write_xlsx(path: Path, table: Iterable[list[str]]) -> None:
    cell = '<c t="inlineStr"><is><t>{}</t></is></c>'.format
    write_sheet(path, (f"<row>{''.join(map(cell, row))}</row>".encode() for row in table))


def write_sheet(path: Path, xml: Iterable[bytes]) -> None:
    """A workbook with `xml` as the rows of its sheet."""
    empty = path.with_name("empty.xlsx")
    openpyxl.Workbook().save(empty)
    with zipfile.ZipFile(empty) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        for name in source.namelist():
            before, *after = re.split(rb"<sheetData ?/>|<sheetData></sheetData>", source.read(name))
            with book.open(name, "w") as part:
                part.writelines(chain([before, b"<sheetData>"], xml, [b"</sheetData>", *after]) if after else [before])


CASES: dict[str, Callable[[Path], None]] = {
    "10,000 rows.csv": lambda path: write_csv(path, cohort(10_000)),
    "100,000 rows.csv": lambda path: write_csv(path, cohort(100_000)),
    "10,000 rows.xlsx": lambda path: write_xlsx(path, cohort(10_000)),
    "100,000 rows.xlsx": lambda path: write_xlsx(path, cohort(100_000)),
    "1,000,001 rows.csv": lambda path: write_csv(path, cohort(MAX_ROWS + 1)),
    "1,000,001 quoted rows.csv": lambda path: write_csv(path, ([*row[:-1], '"a, b"'] for row in cohort(MAX_ROWS + 1))),
    "513 visits.csv": lambda path: write_csv(path, cohort(MAX_VISITS + 1, visits=MAX_VISITS + 1)),
    "513 visits in 1,000,000 rows.csv": lambda path: write_csv(path, cohort(MAX_ROWS, visits=MAX_VISITS + 1)),
    "1,001,000 rows.xlsx": lambda path: write_sheet(
        path, repeat(b"<row>%s</row>" % (b"<c><v>1</v></c>" * 8) * 1000, 1001)
    ),
    "a row of 50 million cells.xlsx": lambda path: write_sheet(path, chain([b"<row>"], repeat(b"<c/>" * 10**6, 50))),
    "1 GB unzipped.xlsx": lambda path: write_sheet(path, repeat(b" " * 2**20, 1024)),
}


def measure(path: Path) -> None:
    start = time.perf_counter()
    cpu_start = time.process_time()
    try:
        outcome = f"read {len(read_manifest(path, target='ventilation').rows):,} rows"
    except InputError as error:
        outcome = "refused: " + " ".join(str(error).removeprefix(str(path)).strip(": ").split())[:70]
    wall = time.perf_counter() - start
    cpu = time.process_time() - cpu_start
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    print(f"{path.name:34} {wall:6.2f} s {cpu:6.2f} s CPU {int(peak.split()[1]) / 1024:5.0f} MB  {outcome}")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "films").mkdir()
        for n in range(100_000):
            (folder / "films" / f"{n}.png").touch()
        for case, write in CASES.items():
            write(folder / case)
            subprocess.run([sys.executable, __file__, str(folder / case)], check=True)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure(Path(sys.argv[1]))
    else:
        main()
