"""Time `score` and measure its memory: python -m toolload.scripts.bench.score_speed [ROWS] [CALLS] [TOOLS]"""

import resource
import sys
import time
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from ...curriculum.load.bulk import score_into
from ...curriculum.storage import Json, write_jsonl

THINGS = ("customer", "order", "parcel", "invoice", "payment", "refund", "ticket", "product")
VERBS = ("find", "list", "check", "close", "copy", "rank", "flag", "hold")


def _tool(number: int) -> Json:
    thing, verb = THINGS[number % len(THINGS)], VERBS[number // len(THINGS) % len(VERBS)]
    fields = {f"{thing}_id": {"type": "string", "description": f"The id of the {thing}."}}
    parameters = {"type": "object", "properties": fields, "required": list(fields)}
    function = {"name": f"{verb}_{thing}", "description": f"{verb} a {thing} by its id.", "parameters": parameters}
    return {"type": "function", "function": function}


def _row(rng: Random, calls: int, tools: list[Json]) -> Json:
    """A chain: each call takes one of the three ids that the last result gave. Ids differ from row to row."""
    id = f"C{rng.randrange(10**7)}"
    messages: list[Json] = [{"role": "user", "content": f"Please look into the latest order of customer {id} for me."}]
    for number in range(calls):
        thing, following = THINGS[number % len(THINGS)], THINGS[(number + 1) % len(THINGS)]
        function = {"name": f"find_{thing}", "arguments": {f"{thing}_id": id}}
        ids = [f"R{rng.randrange(10**7)}" for _ in range(3)]
        id = rng.choice(ids)
        messages.append({"role": "assistant", "tool_calls": [{"type": "function", "function": function}]})
        messages.append({"role": "tool", "content": {f"{following}_ids": ids, "status": "open"}})
    return {"messages": [*messages, {"role": "assistant", "content": "It is on its way."}], "tools": tools}


def main(rows: int = 100_000, calls: int = 5, tools: int = 8) -> None:
    rng, menu = Random(0), [_tool(number) for number in range(tools)]
    with TemporaryDirectory() as scratch:
        write_jsonl(data := Path(scratch, "rows.jsonl"), (_row(rng, calls, menu) for _ in range(rows)))
        started = time.perf_counter()
        score_into(Path(scratch, "scored.jsonl"), data)
        seconds, size = time.perf_counter() - started, data.stat().st_size
    own, workers = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    print(f"{rows:,} trajectories of {calls} calls and {tools} tools ({size / 1e6:.0f} MB): {seconds:.2f} s")
    print(f"Workers' CPU time: {workers.ru_utime + workers.ru_stime:.1f} s")
    print(f"Peak memory: {own.ru_maxrss / 1024:.0f} MB, and {workers.ru_maxrss / 1024:.0f} MB in a worker")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
