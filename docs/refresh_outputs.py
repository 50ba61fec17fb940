"""Run the Python blocks of some pages, and write what each prints into the text block below it.

    python docs/refresh_outputs.py README.md docs/index.md

If an image follows a block instead, it is replaced by the figure that the block drew.
"""

import contextlib
import io
import re
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt

BLOCK = re.compile(
    r"^(?P<block>```python\n(?P<code>.*?)^```\n)"
    r"(?:(?P<output>\n```text\n.*?^```\n)|(?=\n!\[[^\]]*\]\((?P<image>[^)]*)\)))?",
    re.MULTILINE | re.DOTALL,
)


def refresh(page: Path) -> None:
    # A real module, so that classes defined on the page can be pickled.
    module = sys.modules["documentation_page"] = type(sys)("documentation_page")

    def run(match: re.Match) -> str:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(match["code"], vars(module))
        if match["image"]:
            plt.savefig(page.parent / match["image"], dpi=80, bbox_inches="tight")
        plt.close("all")
        lines = [line.rstrip() + "\n" for line in printed.getvalue().splitlines()]
        return match["block"] + (f"\n```text\n{''.join(lines)}```\n" if lines else "")

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        text = BLOCK.sub(run, page.read_text(encoding="utf-8"))
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    plt.switch_backend("Agg")
    for name in sys.argv[1:]:
        refresh(Path(name).resolve())
