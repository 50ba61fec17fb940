"""Take one ingredient at a time out of the default recipe.

python benchmarks/accuracy/ablation.py FOLDER [--tables NAME ...] [--seeds 0 1 2]
"""

from compare import make_parser, measure, report
from variants import ABLATIONS, SETTINGS


def main() -> None:
    models = {"skmlp": SETTINGS["skmlp"]} | ABLATIONS
    arguments = make_parser(__doc__, list(models)).parse_args()
    arguments.models = list(dict.fromkeys(["skmlp", *arguments.models]))
    report(measure(models, arguments), reference="skmlp")


if __name__ == "__main__":
    main()
