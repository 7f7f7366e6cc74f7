"""What a notebook's user changes between two runs has to change the cache's key, and nothing else may."""

import pytest

from monai_temporal.utils.describe import describe
from monai_temporal.utils.files import digest

CELL = """
import logging
from pathlib import Path
from torch import nn

logger = logging.getLogger("mine")
WEIGHT = 1

def helper(x, *, power=2):
    return [x**power + WEIGHT for _ in range(3)]

class Base(nn.Module):
    margin = 4
    def forward(self, x):
        logger.info("step")
        return helper(x) + 5

class Loss(Base):
    def __init__(self, gamma=6):
        super().__init__()
        self.table = Path("weights7.csv")
        self.itself = [self]

PART = (Loss, Loss().forward)
"""


def key(cell):
    namespace = {"__name__": "__main__"}
    exec(cell, namespace)
    return digest(describe(namespace["PART"]))


def test_the_same_cell_gives_the_same_key():
    assert key(CELL) == key("\n\n# moved down\nUNRELATED = 1\n" + CELL)


@pytest.mark.parametrize("text", ["WEIGHT = 1", "power=2", "range(3", "margin = 4", "+ 5", "gamma=6", "weights7"])
def test_any_change_to_what_a_part_uses_gives_another(text):
    assert key(CELL.replace(text, text + "0")) != key(CELL)
