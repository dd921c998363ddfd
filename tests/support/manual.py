"""The manual's pages and their examples."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {path.stem: path.read_text(encoding="utf-8") for path in [*ROOT.glob("docs/*.md"), ROOT / "README.md"]}


def blocks(page):
    """Each one's language, title and code."""
    return re.findall(r'```(\w*)(?: title="(.*?)")?\n(.*?)```', PAGES[page], re.DOTALL)


(LIBRARY,) = (code for _, title, code in blocks("own-tools") if title == "library.py")
