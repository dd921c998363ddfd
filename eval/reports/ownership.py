"""The checks that a report replaces only files that toolload wrote."""

from pathlib import Path

from ...curriculum.outputs import check_replaceable
from ..layout import PROFILES_FILE, REPORT_FILE

COMPARISONS_FILE = "comparisons.jsonl"

_PAGE_SIGNATURE = rb"\s*<!doctype html>.*Content-Security-Policy[^\n]*\n<title>toolload: "
_TABLE_SIGNATURES = {
    PROFILES_FILE: rb'\{"name": [^\n]*"step": [^\n]*"suite_hash": ',
    COMPARISONS_FILE: rb'\{"suite": [^\n]*"suite_hash": [^\n]*"control": ',
}
_NO_SIGNATURE = rb"(?!)"


def check_page(path: Path) -> None:
    check_replaceable(path, _PAGE_SIGNATURE)


def check_table(path: Path) -> None:
    """`path` names `PROFILES_FILE` or `COMPARISONS_FILE`."""
    check_replaceable(path, _TABLE_SIGNATURES[path.name])


def check_absent(path: Path) -> None:
    """Refuse an existing figure or table that the index of exported files does not list."""
    check_replaceable(path, _NO_SIGNATURE)


def check_report_outputs(directory: Path) -> None:
    """Refuse a foreign page or profiles file, before any of the report is written."""
    check_page(directory / REPORT_FILE)
    check_table(directory / PROFILES_FILE)
