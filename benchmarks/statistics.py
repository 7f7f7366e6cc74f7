"""Whether a report's statistics are true, over many simulated runs. The figures are in docs/statistics.md.

    python benchmarks/statistics.py [--cohorts 200] [--patients 40 100 400 2000]

It exits with 1 if a setting misses a target.
"""

import argparse
import sys
import sysconfig
from importlib.machinery import PathFinder
from itertools import product


def measure() -> None:
    # Imported here, since these import the standard module of this file's name.
    import pandas as pd
    from simulated_runs import Setting, simulate, summarise

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cohorts", type=int, default=200, help="for each setting; more where events are few")
    parser.add_argument("--patients", type=int, nargs="+", default=[40, 100, 400, 2000])
    options = parser.parse_args()
    settings = [Setting(*values) for values in product(options.patients, (0.08, 0.2, 0.5), (False, True))]
    for patients in sorted({100, 400} & set(options.patients)):
        settings.append(Setting(patients, 0.5, signal=True, later_signal=True))
        settings += [Setting(patients, 0.45, signal, knees=True) for signal in (False, True)]
    rows = []
    for setting in settings:
        cohorts = options.cohorts * (4 if setting.patients * setting.events < 10 else 1)  # their AUCs scatter widely
        outcomes = [simulate(setting, seed) for seed in range(cohorts)]
        rows.append(vars(setting) | summarise(outcomes, often=options.cohorts // 2))
        print(rows[-1], file=sys.stderr, flush=True)
    table = pd.DataFrame(rows)
    missed = (
        (table[["all hold", "worst holds"]].min(axis=1) < 0.92)
        | (~table["signal"] & ((table["mean AUC"] - 0.5).abs() > 0.02))
        | (table["sets, worst class"] < 0.87)
        | (~table["later_signal"] & (table["series helped"] > 0.06))
    )
    print(table.assign(missed=missed).round(3).to_string(index=False))
    sys.exit(int(missed.any()))


if __name__ == "__main__":
    measure()
elif __name__ == "statistics":
    # To every script in this folder, this file hides the standard module that PyTorch imports. So it becomes that.
    PathFinder.find_spec("statistics", [sysconfig.get_path("stdlib")]).loader.exec_module(sys.modules[__name__])
