"""Random conversations, and each one written out in every format that toolload reads."""

import json
from random import Random

from builders import reply, tool, user

WORDS = [
    "order",
    "R17",
    "Oslo",
    "東京",
    "مرحبا",
    "ana@example.com",
    "2024-05-20",
    "42",
    "it's",
    '"so"',
    "a\\b",
    "x)]",
    "🙂",
]
AWKWARD = ["</tool_call>", "a=1, b=2", "line\nbreak", "\u2028", "", " ", "{'a': 1}", "True"]
NAMES = ["find_order", "Get Weather", "maps.search", "Rates (by day)", "查询", "a-b/c"]
ARGUMENTS = ["order_id", "city", "from", "first name", "x-key", "type", "properties"]


def text(rng):
    return " ".join(rng.choices(WORDS, k=rng.randint(1, 6)))


def value(rng, depth=2):
    kind = rng.randrange(5 if depth else 3)
    if kind < 3:
        return rng.choice([WORDS, AWKWARD, [0, -3, 42, 10**30, 0.3, 1e-12, 2.0, True, False, None]][kind])
    items = [value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return items if kind == 3 else dict(zip(rng.sample(ARGUMENTS, len(items)), items, strict=True))


def conversation(seed, single=False):
    rng = Random(seed)
    names = rng.sample(NAMES, rng.randint(1, 4))
    tools = [tool(name, text(rng), **{key: {"type": "string"} for key in rng.sample(ARGUMENTS, 2)}) for name in names]
    messages = [{"role": "system", "content": text(rng)}] if rng.random() < 0.5 and not single else []
    for _ in range(1 if single else rng.randint(1, 3)):
        messages.append(user(text(rng)))
        for _ in range(1 if single else rng.randint(1, 2)):
            calls = [
                {
                    "name": rng.choice(names),
                    "arguments": {k: value(rng) for k in rng.sample(ARGUMENTS, rng.randrange(4))},
                }
                for _ in range(rng.randint(1, 3))
            ]
            messages.append({"role": "assistant", "tool_calls": [{"function": call} for call in calls]})
            if single:
                return {"messages": messages, "tools": tools}
            for _ in calls:
                messages.append({"role": "tool", "content": rng.choice([text(rng), dumps({"order_id": value(rng)})])})
        messages.append(reply(text(rng)))
    return {"messages": messages, "tools": tools}


def dumps(value):
    return json.dumps(value, ensure_ascii=False)


def steps(row):
    """(system, user or assistant; text), (calls, functions) and (results, [(name, text)])."""
    found = []
    for message in row["messages"]:
        if message["role"] == "tool":
            if found[-1][0] == "calls":
                found.append(("results", []))
            found[-1][1].append((found[-2][1][len(found[-1][1])]["name"], message["content"]))
        elif "tool_calls" in message:
            found.append(("calls", [call["function"] for call in message["tool_calls"]]))
        else:
            found.append((message["role"], message["content"]))
    return found


def rewritten(row, calls, results, plain=lambda role, text: {"role": role, "content": text}):
    writers = {"calls": calls, "results": results}
    return [m for kind, held in steps(row) for m in (writers[kind](held) if kind in writers else [plain(kind, held)])]


def functions(row):
    return [entry["function"] for entry in row["tools"]]


def system_apart(row):
    first, *rest = row["messages"]
    return (first["content"], row | {"messages": rest}) if first["role"] == "system" else ("", row)


def said(role, content, **fields):
    return {"role": role, "content": content, **fields}


def shared(role, value):
    return {"from": {"user": "human", "assistant": "gpt"}.get(role, role), "value": value}


def openai(row):
    def calls(held):
        encoded = [call | {"arguments": json.dumps(call["arguments"])} for call in held]
        return [said("assistant", None, tool_calls=[{"id": f"c{n}", "function": f} for n, f in enumerate(encoded)])]

    def results(held):
        return [said("tool", text, tool_call_id=f"c{n}") for n, (_, text) in enumerate(held)]

    return {"messages": rewritten(row, calls, results), "tools": row["tools"]}


def sharegpt(row):
    system, row = system_apart(row)
    turns = rewritten(
        row,
        lambda held: [shared("function_call", dumps(held if held[1:] else held[0]))],
        lambda held: [shared("observation", dumps([text for _, text in held]) if held[1:] else held[0][1])],
        shared,
    )
    return {"conversations": turns, "system": system, "tools": dumps(functions(row))}


def llamafactory(row):
    def blocks(role, kind, *values):
        return said(role, [{"type": kind, "value": value} for value in values])

    messages = rewritten(
        row,
        lambda held: [blocks("assistant", "tool_call", *map(dumps, held))],
        lambda held: [blocks("tool", "text", dumps([{"name": name, "content": text} for name, text in held]))],
        lambda role, text: blocks(role, "text", text),
    )
    return {"messages": messages, "tools": dumps(row["tools"])}


def tagged(tag, texts):
    return "\n".join(f"<{tag}>\n{text}\n</{tag}>" for text in texts)


def qwen(row):
    system, row = system_apart(row)
    system += (
        "\n\n# Tools\n\nYou may call one or more functions to assist with the user query.\n\nYou are provided with "
        "function signatures within <tools></tools> XML tags:\n<tools>\n" + "\n".join(map(dumps, row["tools"])) + "\n"
        "</tools>\n\nFor each function call, return a json object with function name and arguments within <tool_call>"
        '</tool_call> XML tags:\n<tool_call>\n{"name": <function-name>, "arguments": <args-json-object>}\n</tool_call>'
    )
    messages = rewritten(
        row,
        lambda held: [reply(tagged("tool_call", map(dumps, held)))],
        lambda held: [user(tagged("tool_response", (text for _, text in held)))],
    )
    return {"messages": [said("system", system), *messages]}


def hermes(row):
    system, row = system_apart(row)
    turns = rewritten(
        row,
        lambda held: [shared("gpt", tagged("tool_call", map(repr, held)))],
        lambda held: [shared("tool", tagged("tool_response", (dumps({"name": n, "content": t}) for n, t in held)))],
        shared,
    )
    return {"conversations": [shared("system", f"{system} <tools> {row['tools']!r} </tools>"), *turns]}


def toolace(row):
    def written(call):
        return f"{call['name']}({', '.join(f'{name}={value!r}' for name, value in call['arguments'].items())})"

    system, row = system_apart(row)
    listed = [f | {"parameters": f["parameters"] | {"type": "dict"}, "required": None} for f in functions(row)]
    system += (
        f"\nHere is a list of functions in JSON format that you can invoke:\n{json.dumps(listed)}. \nShould you decide "
        "to return the function call(s). \nPut it in the format of [func1(params_name=params_value, params_name2="
        "params_value2...), func2(params)]\n\nNO other text MUST be included. \n"
    )
    turns = rewritten(
        row,
        lambda held: [shared("gpt", f"[{', '.join(map(written, held))}]")],
        lambda held: [shared("tool", dumps([{"name": name, "results": text} for name, text in held]))],
        shared,
    )
    return {"system": system, "conversations": turns}


def anthropic(row):
    def calls(held):
        uses = [
            {"type": "tool_use", "id": f"t{n}", "name": c["name"], "input": c["arguments"]} for n, c in enumerate(held)
        ]
        return [said("assistant", uses)]

    def results(held):
        blocks = [[{"type": "text", "text": text}] for _, text in held]
        return [user([{"type": "tool_result", "tool_use_id": f"t{n}", "content": c} for n, c in enumerate(blocks)])]

    system, row = system_apart(row)
    tools = [
        {"name": f["name"], "description": f["description"], "input_schema": f["parameters"]} for f in functions(row)
    ]
    blocks = [{"type": "text", "text": system}] if system else None
    return {"system": blocks, "messages": rewritten(row, calls, results), "tools": tools}


def swift(row):
    messages = rewritten(
        row,
        lambda held: [said("tool_call", dumps(call)) for call in held],
        lambda held: [said("tool_response", text) for _, text in held],
    )
    return {"messages": messages, "tools": list(map(dumps, row["tools"]))}


def bare_json(row):
    messages = rewritten(row, lambda held: [reply(dumps(held))], lambda held: [said("tool", text) for _, text in held])
    return {"messages": messages, "tools": row["tools"]}


def tau(row):
    return {"task_id": 0, "reward": 1.0, "traj": openai(row)["messages"], "tools": row["tools"]}


def tau2(row):
    messages = rewritten(
        row,
        lambda held: [said("assistant", None, tool_calls=[{"id": str(n), **call} for n, call in enumerate(held)])],
        lambda held: [said("tool", text, id=str(n), requestor="assistant") for n, (_, text) in enumerate(held)],
    )
    return {"reward_info": {"reward": 1.0}, "messages": messages, "tools": row["tools"]}


def xlam(row, encode=lambda value: value):
    (_, query), (_, answers) = steps(row)
    return {"query": query, "tools": encode(functions(row)), "answers": encode(answers)}


DIALECTS = [openai, sharegpt, llamafactory, qwen, hermes, toolace, anthropic, swift, bare_json, tau, tau2]


def essence(trajectory):
    """As JSON, so that 1 differs from 1.0 and from true, and the order of keys counts."""
    messages = [(m.role, m.content, [(call.name, call.arguments) for call in m.calls]) for m in trajectory.messages]
    return json.dumps([messages, trajectory.tools], indent=1)
