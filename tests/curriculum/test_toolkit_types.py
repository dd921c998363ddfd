"""Schemas from type hints, text results, and lists in phrases."""

import json
import re
from typing import Annotated, NotRequired

import jsonschema
import pytest
from pydantic import Field
from typing_extensions import TypedDict

from toolload.curriculum.domains.domain import Domain, Kind, Lookup, Question, Request, key_of, one_of
from toolload.curriculum.domains.registry import loaded
from toolload.curriculum.domains.toolkit import Toolkit
from toolload.curriculum.synthesis.synth import synthesize


class Address(TypedDict):
    """An address."""

    city: Annotated[str, Field(description="The city.")]
    postcode: NotRequired[Annotated[str, "Five digits."]]


class Customer(TypedDict):
    billing: Annotated[Address, Field(description="Where invoices go.")]


class Condition(TypedDict):
    field: str
    children: NotRequired[list["Condition"]]


def build_parameters(function):
    (toolkit := Toolkit()).tool(function)
    return toolkit.schemas[function.__name__]["function"]["parameters"]


def test_schema_has_the_value_type_of_a_dict():
    def update(state, counts: dict[str, int], addresses: dict[str, Address] | None, extra: dict): ...

    properties = build_parameters(update)["properties"]
    assert properties["counts"] == {"type": "object", "additionalProperties": {"type": "integer"}}
    assert properties["addresses"]["anyOf"][0]["additionalProperties"]["required"] == ["city"]
    assert properties["extra"] == {"type": "object"}


def test_schema_has_the_descriptions_inside_optionals_and_lists():
    def tag(state, note: Annotated[str, "A note."] | None, labels: list[Annotated[str, "A label."]] | None): ...

    properties = build_parameters(tag)["properties"]
    assert properties["note"] == {"anyOf": [{"type": "string"}, {"type": "null"}], "description": "A note."}
    assert properties["labels"]["anyOf"][0]["items"] == {"type": "string", "description": "A label."}


def test_dict_with_integer_keys_is_refused():
    def rename(state, names: dict[int, str]): ...

    with pytest.raises(TypeError, match="str for the keys of a dict"):
        build_parameters(rename)


def test_schema_has_the_description_of_every_field():
    def ship(state, customer: Customer, destination: Address, origin: Address, note: Annotated[str, "For the driver."]):
        """Ship.

        Args:
            destination: Where the parcel goes.
        """

    properties = build_parameters(ship)["properties"]
    billing = properties["customer"]["properties"]["billing"]
    fields = [billing, *billing["properties"].values(), *map(properties.get, ["destination", "origin", "note"])]
    assert [field["description"] for field in fields] == [
        *("Where invoices go.", "The city.", "Five digits."),
        *("Where the parcel goes.", "An address.", "For the driver."),
    ]


def test_schema_of_a_recursive_type_validates_at_any_depth():
    def search(state, condition: Condition): ...

    schema = build_parameters(search)
    assert schema["properties"]["condition"]["type"] == "object"

    def nest(leaf):
        return {"condition": {"field": "a", "children": [{"field": "b", "children": [{"field": leaf}]}]}}

    jsonschema.validate(nest("c"), schema)
    with pytest.raises(jsonschema.ValidationError, match="5 is not of type 'string'"):
        jsonschema.validate(nest(5), schema)


@pytest.fixture(scope="module")
def note_rows():
    toolkit = Toolkit()

    @toolkit.tool
    def find_note(state, title: str):
        """Find a note's id."""
        return next(note_id for note_id, note in state["notes"].items() if note["title"] == title)

    @toolkit.tool
    def list_readers(state, note_id: str):
        """List a note's readers."""
        return json.dumps(state["notes"][note_id]["readers"])

    @toolkit.tool
    def tag_note(state, note_id: str, tags: list[str]):
        """Tag a note."""
        state["notes"][note_id]["tags"] = tags
        return f'Tagged "{note_id}".'

    def new_state(rng):
        note_ids, titles = map(str, rng.sample(range(100, 999), 3)), ["Plan", "Budget", "Agenda"]
        notes = ({"title": title, "readers": rng.sample(["Ann", "Bo", "Cy", "Di"], 2)} for title in titles)
        return {"notes": dict(zip(note_ids, notes, strict=True))}

    kinds = {
        "title": Kind(one_of("Plan", "Budget", "Agenda")),
        "note_id": Kind(key_of("notes"), "note {0}"),
        "tags": Kind(one_of(["red", "urgent"])),
    }
    requests = [
        Request("tag_note", "tag {note_id} as {tags}", reply="{result}"),
        Question("list_readers", "list the readers of {note_id}", reply="Read by {result}. | {result}"),
    ]
    lookups = [Lookup("find_note", gives="note_id", phrases="the note {title}", read=lambda note_id: note_id)]
    yield list(synthesize(12, loads=(5, 30), domains=[Domain("notes", toolkit, new_state, kinds, requests, lookups)]))
    del loaded["notes"]


def test_text_result_is_not_json_quoted_and_stays_text_when_numeric(note_rows):
    results = {message.name: message.content for row in note_rows for message in row.messages}
    assert re.fullmatch(r'Tagged "\d{3}"\.', results["tag_note"])
    assert re.fullmatch(r"\d{3}", results["find_note"])


def test_lists_in_requests_and_replies_are_written_as_prose(note_rows):
    text = "\n".join(message.content for row in note_rows for message in row.messages if message.role != "tool")
    assert "as red and urgent" in text
    assert re.search(r"Read by \w+ and \w+\.", text)
    assert "[" not in text
