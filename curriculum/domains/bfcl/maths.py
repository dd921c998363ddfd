"""BFCL's calculator, described for the generator. Its numbers can come from any domain that it is paired with."""

import re
from random import Random
from typing import Any

from ..domain import Domain, Kind, Lookup, Question, Said, between, spoken
from .simulator import BfclToolkit

METRIC = ("km", "m", "cm", "mm")
IMPERIAL = (("cm", "in"), ("m", "ft"), ("m", "yd"), ("km", "miles"), ("kg", "lb"), ("celsius", "fahrenheit"))


def _number(_: Any, rng: Random) -> float:
    # Quarters are exact in binary, so that results stay short.
    whole = rng.randint(112, 9899)
    return whole if rng.random() < 0.6 else whole + rng.choice((0.25, 0.5, 0.75))


def _numbers(state: Any, rng: Random) -> Said:
    numbers = [_number(state, rng) for _ in range(rng.randint(3, 6))]
    return Said(numbers, spoken(numbers))


def _metric(_: Any, rng: Random) -> Said:
    source, target = rng.sample(METRIC, 2)
    return Said({"unit_in": source, "unit_out": target}, f"from {source} to {target}")


def _imperial(_: Any, rng: Random) -> Said:
    source, target = rng.sample(rng.choice(IMPERIAL), 2)
    return Said({"unit_in": source, "unit_out": target}, f'from "{source}" to "{target}"')


def _printed(result: str) -> str:
    """Two tools print a Python object instead of JSON."""
    return f"That is {re.findall(r'[0-9][0-9.E+]*', result)[0]}."


def _question(tool: str, phrases: str, hints: str | None = None, **takes: str) -> Question:
    return Question(tool, phrases, "That is {result}. | It comes to {result}.", hints, takes=takes)


DOMAIN = Domain(
    name="MathAPI",
    toolkit=BfclToolkit("MathAPI"),
    new_state=lambda _: {},
    notice="Use the calculator tools for any maths. | No mental maths, please: use the calculator. | Do all sums on"
    " the calculator. | I only trust figures that the calculator gave.",
    kinds={
        "number": Kind(_number),
        "numbers": Kind(_numbers),
        "fraction": Kind(lambda _, rng: round(rng.uniform(10, 999), 5)),
        "positive": Kind(_number),
        "negative": Kind(lambda state, rng: -_number(state, rng)),
        "small": Kind(between(2, 4)),
        "base": Kind(between(11, 99)),
        "precision": Kind(between(5, 9)),
        "metric": Kind(_metric),
        "imperial": Kind(_imperial),
    },
    lookups=(
        Lookup("add", "number", "({a} plus {b})", "result", takes={"a": "number", "b": "number"}),
        Lookup("subtract", "number", "({a} minus {b})", "result", takes={"a": "number", "b": "number"}),
        Lookup("multiply", "number", "({a} times {b})", "result", takes={"a": "number", "b": "base"}),
        Lookup(
            "sum_values",
            "number",
            "(the grand total of {numbers}) | ({numbers} all together) | (the total of {numbers})",
            "result",
        ),
        Lookup(
            "mean",
            "number",
            "(the arithmetic mean of {numbers}) | (the mean of {numbers}) | (the average of {numbers})",
            "result",
        ),
    ),
    requests=(
        _question(
            "add",
            "total up {a} and {b} | give me {a} plus {b} | add {a} and {b} | What is {a} plus {b}?",
            "I had {a} and gained {b}. Where does that leave me? | Put {a} together with {b}. How much is that?"
            " | If I start from {a} and get {b} more, what do I have?",
            a="number",
            b="number",
        ),
        _question(
            "subtract",
            "take {b} away from {a} | give me {a} less {b} | subtract {b} from {a} | What is {a} minus {b}?",
            "I had {a} and lost {b}. Where does that leave me? | Out of {a}, I spent {b}. What is left?"
            " | If I start from {a} and use up {b}, what do I have?",
            a="number",
            b="number",
        ),
        _question(
            "multiply",
            "find the product of {a} and {b} | give me {a} times {b} | multiply {a} by {b} | What is {a} times {b}?",
            "What do {b} lots of {a} come to? | I need {b} batches of {a} each. How much in all? | How much is {a},"
            " taken {b} times over?",
            a="number",
            b="base",
        ),
        _question(
            "divide",
            "find the quotient of {a} by {b} | give me {a} over {b} | divide {a} by {b} | What is {a} divided by {b}?",
            "If {b} people share {a} evenly, what does each get? | Split {a} into {b} equal parts. How big is each?"
            " | Spread {a} evenly across {b} days. How much a day?",
            a="number",
            b="base",
        ),
        _question(
            "percentage",
            "express {part} as a percent of {whole} | tell me what percent {part} is of {whole} | What percentage of"
            " {whole} is {part}? | work out {part} as a percentage of {whole}",
            part="number",
            whole="number",
        ),
        _question(
            "power",
            "take {base} to the power of {exponent} | give me {base} with an exponent of {exponent} | raise {base} to"
            " the power {exponent} | What is {base} to the power {exponent}?",
            exponent="small",
        ),
        _question(
            "mean",
            "average {numbers} | give me the arithmetic mean of {numbers} | find the mean of {numbers} | What is the"
            " average of {numbers}?",
            "If {numbers} were evened out, what would each be? | Pool {numbers} and share them back equally. How much"
            " is each? | Level out {numbers}. What does each become?",
        ),
        _question(
            "sum_values",
            "tot up {numbers} | give me the grand total of {numbers} | add up {numbers} | What do {numbers} come to?",
            "My receipts are for {numbers}. What did I spend? | I was paid {numbers}. How much is that altogether?"
            " | The crates weigh {numbers}. What does the whole lot weigh?",
        ),
        _question(
            "standard_deviation",
            "give me the population standard deviation of {numbers} | tell me the sigma of {numbers} | find the"
            " standard deviation of {numbers} | What is the standard deviation of {numbers}?",
        ),
        _question(
            "max_value",
            "have the calculator pick the biggest of {numbers} | get the greatest of {numbers} from the calculator"
            " | use the calculator to find the largest of {numbers}",
        ),
        _question(
            "min_value",
            "have the calculator pick the smallest of {numbers} | get the least of {numbers} from the"
            " calculator | use the calculator to find the lowest of {numbers}",
        ),
        _question(
            "absolute_value",
            "have the calculator give the magnitude of {number} | get the unsigned value of {number} from the"
            " calculator | use the calculator to find the absolute value of {number}",
            number="negative",
        ),
        _question(
            "round_number",
            "have the calculator round {number} to {decimal_places} decimals | get {number} rounded to"
            " {decimal_places} decimal places from the calculator | use the calculator to round {number} to"
            " {decimal_places} places",
            number="fraction",
            decimal_places="small",
        ),
        _question(
            "si_unit_conversion",
            "change {value} {units} | recalculate {value} {units} | convert {value} {units} | What do I get taking"
            " {value} {units}?",
            value="number",
            units="metric",
        ),
        _question(
            "imperial_si_conversion",
            "change {value} {units} | recalculate {value} {units} | convert {value} {units} | What do I get taking"
            " {value} {units}?",
            value="number",
            units="imperial",
        ),
        Question(
            "square_root",
            "take the root of {number} with a precision of {precision} | tell me what number squares to {number}, with"
            " a precision of {precision} | find the square root of {number} with a precision of {precision}",
            _printed,
        ),
        Question(
            "logarithm",
            "take the base-{base} log of {value} with a precision of {precision} | give me log base {base} of {value}"
            " with a precision of {precision} | find the logarithm of {value} to base {base} with a precision of"
            " {precision}",
            _printed,
            takes={"value": "positive"},
        ),
    ),
)
