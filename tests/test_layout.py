"""The package is laid out as docs/architecture.md says."""

import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "trackfit"
MODULES = [path for path in PACKAGE.rglob("*.py") if path.name != "__init__.py"]


def test_folders_are_small_and_file_names_distinct():
    assert not [folder for folder, count in Counter(path.parent for path in MODULES).items() if count > 16]
    assert not [name for name, count in Counter(path.name for path in MODULES).items() if count > 1]


def test_the_pages_name_modules_that_exist():
    text = "".join((ROOT / "docs" / page).read_text(encoding="utf-8") for page in ("architecture.md", "method.md"))
    named = set(re.findall(r"`(\w+/[\w/]*(?:\.py)?)`", text)) - {"trackfit/", "tests/"}
    assert not [name for name in named if not (PACKAGE / name).exists() and not (ROOT / name).exists()]
    assert {f"{path.relative_to(PACKAGE).parts[0]}/" for path in MODULES if path.parent != PACKAGE} <= named
