"""``monai-temporal serve``: MONAI Label's own server with our app."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import write_text
from monai_temporal.utils.importing import without_collecting

MAIN = "from monai_temporal.apps.label.app import RadiographApp\n"


def serve(
    bundle_root: Path, studies: Path | str, *, host: str, port: int, work_dir: Path | None = None, **reading: Any
) -> None:
    """Serve a bundle until the process is stopped.

    Args:
        bundle_root: a trained bundle's folder, or a shipped one's name.
        studies: a folder of films, a manifest, or a DICOMweb server's address.
        host: the address to listen on. Any but a loopback one lets other machines in, with no login.
        port: the port to listen on.
        work_dir: takes the grades and the fine-tuned bundles. By default a hidden folder in the studies.
        reading: how the studies are read, such as `join` and `dicomweb_filter`, each as the command line's text.
    """
    if find_spec("monailabel") is None:
        raise InputError("MONAI Label is not installed here. Run `make label`, and use .venv-label/bin/monai-temporal.")
    with without_collecting():  # starting makes a million objects, which stay, and hardly any garbage
        with unimportable("transformers"):  # MONAI would spend a second on it, for a network that no bundle has
            import_module("monai")
        start = _prepared(bundle_root, studies, host, port, work_dir, reading)
        gc.freeze()
    start()


@contextmanager
def unimportable(package: str) -> Iterator[None]:
    """A block in which a package counts as not installed, unless it has been imported already.

    Args:
        package: its name.
    """
    sys.modules.setdefault(package, None)  # type: ignore[arg-type]
    try:
        yield
    finally:
        if sys.modules[package] is None:
            del sys.modules[package]


def _prepared(
    bundle_root: Path, studies: Path | str, host: str, port: int, work_dir: Path | None, reading: dict[str, Any]
) -> Callable[[], None]:
    """Load the app and print its address. The function that is returned starts to listen."""
    from monailabel.interfaces.utils.app import app_instance
    from monailabel.main import Main

    from monai_temporal.apps.label.guard import is_loopback
    from monai_temporal.apps.label.studies import default_work_dir, is_address
    from monai_temporal.bundle.reader import Bundle

    if not is_address(studies):
        if not Path(studies).exists():
            raise InputError(f"--studies {studies}: no such folder")
        studies = Path(studies).resolve()
    work = (work_dir or default_work_dir(studies)).resolve()
    conf = {
        "bundle_root": str(Bundle.open(bundle_root).root.resolve()),
        "work_dir": str(work),
        "remote": str(not is_loopback(host)),
    }
    conf.update({name: str(value) for name, value in reading.items()})
    write_text(work / "app" / "main.py", MAIN)
    app_instance(str(work / "app"), str(studies), conf)  # inside the server, a user's error would be a traceback
    words = [f"--app={work / 'app'}", f"--studies={studies}", f"--host={host}", f"--port={port}", "--verbose=WARNING"]
    command = Main()
    options = command.args_parser().parse_args(["start_server", *words, "--log_level=warning"])
    options.conf = list(conf.items())
    with redirect_stdout(None):  # it says that it allows every origin, which the guard doesn't
        import_module("monailabel.app")  # now, so that the address opens as soon as it is printed
    address = f"[{host}]" if ":" in host else host
    print(f"Open http://{address}:{port}/\nGrades are saved in {work}", flush=True)
    return partial(command.action_start_server, options)
