"""The YAML recipes that ship with toolload."""

from pathlib import Path

SHIPPED = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}
