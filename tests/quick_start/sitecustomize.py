"""Python runs this as it starts, in every process that a test starts.

Searching for garbage takes a third of MONAI's import, and finds none. So it is done seldom, and not at exit.
"""

import atexit
import gc

gc.set_threshold(200_000, 50, 100)
atexit.register(gc.freeze)
