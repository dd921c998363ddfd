"""The load's lookup rules as linear searches: the oracle for the indexed `Context`."""

import re
from decimal import Decimal

from toolload.curriculum.load.context import Occurrence, _passed_as
from toolload.curriculum.load.prose import contains, day_of, fold, rougher_forms, shape, unpunctuated
from toolload.curriculum.load.shown import read_prose, read_result
from toolload.curriculum.load.values import digit_count, spellings
from toolload.curriculum.trajectories.results import is_error

DECIMAL = re.compile(r"-?\d{1,12}\.(\d{1,20})", re.ASCII)


class NaiveContext:
    def __init__(self):
        self.shown_by_position = {}
        self.passed_values = []

    def add_prose(self, position, text):
        self.shown_by_position[position] = read_prose(text)

    def add_result(self, position, tool, arguments, content):
        self.shown_by_position[position] = read_result(tool, content)
        if not is_error(content):
            self.passed_values += [(position, value) for value in arguments]

    def list_latest_first(self):
        return sorted(self.shown_by_position.items(), reverse=True)

    def source(self, value, request):
        phrase = fold(value.text).lstrip("#@") or value.key
        for position, shown in self.list_latest_first():
            for key in rougher_forms(value.key):
                unit = shown.units.get(key, "")
                if key in shown.kinds and (unit != "one" or position == request):
                    return Occurrence(position, shown.kinds[key], "" if unit == "one" else unit)
            if value.key in shown.days:
                return Occurrence(position, shown.days[value.key])
            if shape(value.key) != "number" and contains(shown.text, phrase):
                return Occurrence(position)
        return None

    def reworked_source(self, value):
        phrase, rounded = unpunctuated(fold(value.text)), DECIMAL.fullmatch(value.key)
        for position, shown in self.list_latest_first():
            if shape(value.key) != "number":
                if sum(map(str.isalpha, phrase.split())) > 1 and phrase in unpunctuated(shown.text):
                    return Occurrence(position)
            elif rounded and digit_count(value.key) > 2:
                for key in filter(DECIMAL.fullmatch, shown.kinds):
                    error = abs(Decimal(key) - Decimal(value.key)).scaleb(len(rounded[1]))
                    if key.startswith(value.key[: rounded.start(1)]) and error <= Decimal("0.5"):
                        return Occurrence(position, shown.kinds[key], shown.units.get(key, ""), key)
        identity = value.kind, value.key
        positions = [position for position, passed in self.passed_values if (passed.kind, passed.key) == identity]
        return Occurrence(max(positions), value.kind) if positions else None

    def create_interference_counter(self, argument_keys):
        self.argument_keys = argument_keys
        return self

    def count_interfering(self, groups, source_key):
        keys = {value.key.lstrip("#") for _, value in self.passed_values if _passed_as(value) in groups}
        keys.update(*(shown.groups.get(group, ()) for shown in self.shown_by_position.values() for group in groups))
        keys.difference_update([source_key], *map(spellings, self.argument_keys))
        return sum(day_of(key) not in self.argument_keys for key in keys)
