"""BFCL's own checker, as a program: the wheel's path, then cases on stdin and verdicts on stdout.

It evaluates its input and keeps state in globals, so it gets a process of its own and only literal calls.
"""

import json
import sys

sys.path.insert(0, sys.argv[1])

from bfcl_eval.eval_checker.multi_turn_eval.func_source_code.posting_api import TwitterAPI
from bfcl_eval.eval_checker.multi_turn_eval.multi_turn_checker import multi_turn_checker

verdicts = []
for number, (entry, solution, turns) in enumerate(json.load(sys.stdin)):
    TwitterAPI.post_tweet.__defaults__ = ([], [])  # or one case's mentions would fail the next
    checked = multi_turn_checker(turns, solution, entry, "multi_turn_base", f"case{number}")
    verdicts.append([checked["valid"], checked.get("error_type")])
json.dump(verdicts, sys.stdout)
