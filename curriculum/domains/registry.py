"""Domains by name: the ten that are built in, and those that users load from their own files."""

import re
from pathlib import Path

from ..errors import UserError, unknown
from ..plugins import run_file
from .bfcl import files, maths, messages, tickets, trading, travel, tweets, vehicle
from .domain import Domain
from .ops import OPS
from .shop import SHOP
from .storefront import STOREFRONT
from .weather import WEATHER

_BFCL = (files, maths, messages, tickets, trading, travel, tweets, vehicle)

BUILT_IN = {domain.name: domain for domain in (SHOP, OPS, *(module.DOMAIN for module in _BFCL))}

_RESERVED = BUILT_IN | {domain.name: domain for domain in (STOREFRONT["en"], WEATHER["en"])}
"""With the two of `fc-900`, which are never trained on."""

loaded: dict[str, Domain] = dict(_RESERVED)
"""Rows name their domains, and only a user's own word loads a file: data can never make code run."""


def is_built_in(name: str) -> bool:
    """Return whether every process has the domain `name` without loading a file."""
    return name in _RESERVED


def is_domain_file(name: str) -> bool:
    return name.endswith(".py")


def find_domain(name: str | Path | Domain) -> Domain:
    """A domain by its name or its file, or one made in Python. Rows can then name it."""
    if isinstance(name, Domain):
        domain = name
    elif is_domain_file(str(name)):
        domain = _domain_in(Path(name))
    elif name in loaded:
        return loaded[str(name)]
    else:
        raise unknown("domain", str(name), loaded)
    if _RESERVED.get(domain.name, domain) is not domain:
        raise UserError(f"{domain.name!r} is the name of a built-in domain; choose another")
    if not re.fullmatch(r"\w[\w-]*", domain.name):
        raise UserError(f"a domain's name may hold letters, digits, _ and -, not {domain.name!r}")
    loaded[domain.name] = domain
    return domain


def _domain_in(path: Path) -> Domain:
    module = run_file(path)
    found = {value for value in vars(module).values() if isinstance(value, Domain)} - set(BUILT_IN.values())
    if len(found) != 1:
        raise UserError(f"{path}: expected one Domain at the top level, and found {len(found)}")
    return found.pop()
