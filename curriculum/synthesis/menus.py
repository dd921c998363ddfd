"""The small fixed set of tool menus, so that examples share their prefixes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from random import Random

from ..domains.domain import Domain, Lookup, Prerequisite, Request, Step
from ..storage import Json
from .wording import Split, fields_of, options

# A ring, so that each domain is in two pairs. Neighbours share no tool's name and no noun.
_RING = (
    *("GorillaFileSystem", "MathAPI", "TradingBot", "MessageAPI", "TravelAPI", "TicketAPI", "ops", "shop"),
    *("VehicleControlAPI", "TwitterAPI"),
)
# Each is wrong for reading and for writing alike, and says so.
_LOOK_ALIKES = (
    "demo: Runs on made-up demo data, never the user's. | mock: A mock for developers, with no real data behind it."
    " | sandbox: Works only in the sandbox, not on real data. | v1: Retired, and kept only for old scripts."
    " | partner: Acts on a partner's system, not on ours.",
    "deprecated: No longer connected to the live system. | mirror: Talks to a frozen mirror from last year."
    " | archive: Uses last year's archive, not current data. | practice: For staff practice, on sample records.",
)


@dataclass(frozen=True, eq=False)
class Menu:
    domains: tuple[Domain, ...]
    names: tuple[str, ...]

    @cached_property
    def requests(self) -> dict[Domain, list[Request]]:
        offered = {domain: [step for step in domain.requests if step.tool in self.names] for domain in self.domains}
        return {domain: requests for domain, requests in offered.items() if requests}

    @cached_property
    def lookups(self) -> dict[str, list[tuple[Domain, Lookup]]]:
        """By the kind that they give. Kinds of one name, such as `text`, pass between domains."""
        by_kind: dict[str, list[tuple[Domain, Lookup]]] = {}
        for domain in self.domains:
            for lookup in domain.lookups:
                if lookup.tool in self.names:
                    by_kind.setdefault(lookup.gives, []).append((domain, lookup))
        return by_kind

    def prerequisites(self, domain: Domain, tool: str) -> list[Prerequisite]:
        return [first for first in domain.prerequisites if tool in first.before and first.tool in self.names]


@cache
def parameters_of(domain: Domain, tool: str) -> Json:
    return domain.toolkit.schemas[tool]["function"]["parameters"]


@cache
def slots_of(domain: Domain, step: Step) -> dict[str, str]:
    """Each value that a step needs from the user, and its kind."""
    parameters = parameters_of(domain, step.tool)
    required = [name for name in parameters.get("required", ()) if name in domain.kinds]
    if isinstance(step, Lookup | Request):
        said = fields_of(step.phrases) | {*(step.shares if isinstance(step, Lookup) else ())}
        wanted = said | {name for name in required if domain.kinds[name].told}
    else:
        wanted = set() if callable(step.fixed) else set(required) - step.fixed.keys()
    return {name: name for name in parameters["properties"] if name in wanted & {*domain.kinds}} | dict(step.takes)


@cache
def menus_of(domains: tuple[Domain, ...], pairs: bool = True) -> list[list[Menu]]:
    """For each domain, the menus that hold it: its own, and those that it shares with a neighbour."""
    by_name = {domain.name: domain for domain in domains}
    neighbours = zip(_RING, _RING[1:] + _RING[:1], strict=True)
    joined = [
        _whole(by_name[first], by_name[second])
        for first, second in neighbours
        if pairs and {first, second} <= {*by_name}
    ]
    return [
        ([Menu((domain,), tuple(names)) for names in domain.menus] or [_whole(domain)])
        + [menu for menu in joined if domain in menu.domains]
        for domain in domains
    ]


def _whole(*domains: Domain) -> Menu:
    return Menu(domains, tuple(name for domain in domains for name in domain.toolkit.schemas))


@cache
def tools_of(menu: Menu, distractors: int, split: Split) -> list[Json]:
    """The menu's schemas, with look-alikes beside the tools that they imitate."""
    schemas = {name: schema for domain in menu.domains for name, schema in domain.toolkit.schemas.items()}
    tools = [schemas[name] for name in menu.names]
    rng = Random(" ".join(menu.names))
    used = list(dict.fromkeys(request.tool for requests in menu.requests.values() for request in requests))
    imitated = rng.sample(used, len(used))
    imitations = [(name, rng.choice(options(styles, split))) for styles in _LOOK_ALIKES for name in imitated]
    for name, style in imitations[:distractors]:
        tools.insert(tools.index(schemas[name]) + rng.randint(0, 1), _look_alike(schemas[name]["function"], style))
    return tools


def _look_alike(function: Json, style: str) -> Json:
    suffix, _, warning = style.partition(": ")
    changes = {
        "name": f"{function['name']}_{suffix}",
        "description": f"{function['description'].rstrip('. ')}. {warning}",
    }
    return {"type": "function", "function": function | changes}


def pick_menu(own: Sequence[Menu], rng: Random) -> Menu:
    """One of a domain's menus. It is as often alone as in a pair."""
    paired = rng.random() < 0.5
    return rng.choice([menu for menu in own if (len(menu.domains) > 1) == paired] or own)
