"""An inferer with which a test holds one process of ``torchrun`` still, so as to kill it at a known moment."""

import os
import time
from pathlib import Path

from monai.inferers import SimpleInferer


class Stalling(SimpleInferer):
    """Notes each film in the folder that $ENCODED names. While that has a file `stall`, rank 1 stops at its fourth."""

    def __call__(self, inputs, network):
        folder = Path(os.environ["ENCODED"])
        rank = os.environ.get("RANK", "alone")
        with (folder / rank).open("a") as file:
            file.write("x" * len(inputs))
        if rank == "1" and (folder / "stall").exists() and (folder / rank).stat().st_size > 3:
            (folder / "pid.partial").write_text(str(os.getpid()))
            (folder / "pid.partial").rename(folder / "pid")
            time.sleep(600)
        return super().__call__(inputs, network)
