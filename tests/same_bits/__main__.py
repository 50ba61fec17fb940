"""Show that two commits compute the same bits on one machine. `make same-bits` runs both steps.

    PYTHONPATH=tests python -P -m same_bits record FILE                with the base installed
    PYTHONPATH=tests python -P -m same_bits compare FILE [-k REGEX]    with the change installed

What only the change has, such as a new parameter, warning or column of history, is no difference.
"""

import argparse
import pickle
import re
import sys
import warnings
from pathlib import Path

import skmlp
from same_bits.cases import CASES
from same_bits.records import differences, flatten

SHOWN = 4


def run(case):
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = case()
    messages = {str(warning.message): warning.category.__name__ for warning in caught}
    return dict(flatten(found | {"warnings": messages}))


def compare(base, names):
    """Print the differences, and return the number of cases that have any."""
    n_failed = 0
    for name in names:
        try:
            lines = list(differences(base[name], run(CASES[name])))
        except Exception as error:  # The other cases are still of interest.
            if len(names) == 1:
                raise
            lines = [f"raised {error!r}"]
        if lines:
            n_failed += 1
            more = [f"and {len(lines) - SHOWN} more"] if len(lines) > SHOWN else []
            print(name, *(lines if len(names) == 1 else lines[:SHOWN] + more), sep="\n    ")
    print(f"{len(names) - n_failed} of {len(names)} cases are the same in {skmlp.__path__[0]}")
    return n_failed


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("file", type=Path)
    parser.add_argument("-k", default="", help="only the cases whose names match; one shows all")
    arguments = parser.parse_args()
    names = [name for name in CASES if re.search(arguments.k, name)]
    if not names:
        parser.error(f"No case matches. They are: {', '.join(CASES)}")
    if arguments.action == "compare":
        sys.exit(compare(pickle.loads(arguments.file.read_bytes()), names) > 0)
    arguments.file.write_bytes(pickle.dumps({name: run(CASES[name]) for name in names}))
    print(f"Recorded {len(names)} cases from {skmlp.__path__[0]}")


if __name__ == "__main__":
    main()
