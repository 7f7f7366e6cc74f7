"""An output folder: one run at a time, and no result is ever lost."""

from __future__ import annotations

import logging
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import read_json, write_json
from monai_temporal.utils.ranks import is_writer
from monai_temporal.utils.version import FORMAT_VERSION, check_format

logger = logging.getLogger(__name__)
RESULTS = ("bundle", "predictions.csv", "set_aside.csv", "metrics.json", "report.html", "figures", "tables")


def locked(folder: Path) -> AbstractContextManager[None]:
    """Hold `folder` against other runs. Under ``torchrun`` the writer holds it for all processes."""
    return held(folder) if is_writer() else nullcontext()


@contextmanager
def held(folder: Path) -> Iterator[None]:
    """Make `folder`, and hold it for this process. The system drops the lock of a process that is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"another run is using {folder}. Wait for it, or choose another --output_dir.") from None
    try:
        yield
    finally:
        lock.release()


class Results:
    """The results in an output folder, with a record of the inputs that they came from.

    Args:
        folder: the output folder.
        names: the files and folders that may be among the results.
        record: the name of the record's file.
    """

    def __init__(self, folder: Path, names: Sequence[str], record: str = "run.json") -> None:
        self.folder = folder
        self.names = names
        self.record = folder / record
        self.recorded = read_json(self.record) if self.record.exists() else {}
        if self.recorded:
            check_format(self.recorded.get("format_version"), self.record)

    def finished(self, identity: str) -> bool:
        """Whether the folder holds whole results of the inputs whose key is `identity`."""
        same = self.recorded.get("identity") == identity
        return same and all(_is_whole(self.folder / name) for name in self.recorded["files"])

    def find(self, identity: str | None) -> Path:
        """The folder that holds the results of `identity`, which a later run has moved under ``earlier``."""
        for record in (self.record, *self.folder.glob(f"earlier/*/{self.record.name}")):
            if record.exists() and read_json(record).get("identity") == identity:
                return record.parent
        raise InputError(f"{self.folder} no longer holds these results")

    def refuse_training(self) -> None:
        """Keep an evaluation from moving a trained bundle."""
        if "bundle" in self.recorded.get("files", ()):
            raise InputError(f"{self.folder} holds a training run's results. Choose another --output_dir.")

    @contextmanager
    def publish(self, identity: str) -> Iterator[Path]:
        """Give a folder to write the results into. Once they are whole, they take the place of any earlier ones."""
        staging = self.folder / ".unfinished"
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        yield staging
        files = [name for name in self.names if (staging / name).exists()]
        write_json(staging / self.record.name, {"format_version": FORMAT_VERSION, "identity": identity, "files": files})
        keep_earlier(self.folder, [self.record.name, *self.names])
        for name in (*files, self.record.name):
            (staging / name).rename(self.folder / name)
        staging.rmdir()


def check_apart(output_dir: Path, bundle_root: Path) -> None:
    """Refuse an `output_dir` whose results would land in the bundle that is running, or take its place."""
    if output_dir.resolve().is_relative_to(bundle_root.resolve()):
        raise InputError("--output_dir lies inside the bundle. Choose a folder outside it.")
    if (output_dir / "bundle").resolve() == bundle_root.resolve():
        raise InputError("--output_dir holds the bundle's own training. Choose another folder.")


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Give an empty folder that becomes `path` once the block has ended without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as private:
        staging = Path(private, path.name)
        staging.mkdir()
        yield staging
        staging.rename(path)


def _is_whole(result: Path) -> bool:
    """Whether a file or folder exists, and no file of it was left empty by a full disk or a power cut."""
    files = filter(Path.is_file, [result, *result.rglob("*")])
    return result.exists() and all(file.stat().st_size for file in files if not file.name.startswith("."))


def keep_earlier(folder: Path, names: Sequence[str]) -> Path | None:
    """Move those of `names` that exist into a new numbered folder under ``earlier``, and give that folder."""
    present = [name for name in names if (folder / name).exists()]
    if not present:
        return None
    shelf = next(path for number in count(1) if not (path := folder / "earlier" / str(number)).exists())
    shelf.mkdir(parents=True)
    for name in present:
        (folder / name).rename(shelf / name)
    logger.warning("The folder held earlier results. They were moved to %s", shelf)
    return shelf
