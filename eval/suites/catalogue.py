"""Suites by name. The built-in ones are frozen: made on first use, held to their published hash, and then cached."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ...curriculum.domains.domain import Domain
from ...curriculum.domains.registry import is_domain_file
from ...curriculum.errors import UserError, unknown
from ...curriculum.load.load_hash import attach_load
from ...curriculum.load.scoring import score_files
from ...curriculum.storage import Json, cache_folder, digest, replacing
from ...curriculum.synthesis.synth import ready_domains
from ...curriculum.synthesis.wording import Split
from ...curriculum.trajectories.intake import PLAIN, Reading
from ...curriculum.trajectories.readers.sources import names_data, stem
from ...curriculum.trajectories.record import Trajectory
from ..rollouts.suite import Limits, Suite
from .bfcl import bfcl_tasks
from .generated import bench_tasks, mini_tasks, mini_xl_tasks, own_domain_tasks, xl_tasks
from .logs import drop_duplicates, suite_of
from .reliability import fc_tasks, own_fc_tasks

DEV = "-dev"
FC = "-fc"
BFCL_LIMITS = Limits(steps=20)
SHORT_LIMITS = Limits(steps=10, retries=2)


class Frozen(NamedTuple):
    make: Callable[[str, Split], list[Trajectory]]
    limits: Limits
    hash: str


def _bench(name: str, split: Split) -> list[Trajectory]:
    """BFCL's tasks have no twins, and tuning on them would be tuning on the test."""
    return (load_suite("bfcl-base").tasks if split == "test" else []) + bench_tasks(name, split)


SUITES = {
    "bfcl-base": Frozen(lambda *_: bfcl_tasks(), BFCL_LIMITS, "d4ee6d8ef0ab6341"),
    "toolload-mini": Frozen(mini_tasks, SHORT_LIMITS, "7b1caea38ba5e4c0"),
    "toolload-mini-dev": Frozen(mini_tasks, SHORT_LIMITS, "6312f0b8ef5533cd"),
    "toolload-mini-xl": Frozen(mini_xl_tasks, SHORT_LIMITS, "efdb25b4dc22a173"),
    "toolload-mini-xl-dev": Frozen(mini_xl_tasks, SHORT_LIMITS, "0f5069f051e1abc4"),
    "toolload-bench": Frozen(_bench, BFCL_LIMITS, "794d3cff0d2ba24f"),
    "toolload-bench-dev": Frozen(_bench, BFCL_LIMITS, "78077e925305c8ad"),
    "toolload-bench-xl": Frozen(xl_tasks, BFCL_LIMITS, "6b1365f5c679af30"),
    "toolload-bench-xl-dev": Frozen(xl_tasks, BFCL_LIMITS, "b14feed1b93f9632"),
    "fc-900": Frozen(lambda name, _: fc_tasks(name), SHORT_LIMITS, "bf42ec38ac457a87"),
}


def _domain_file(name: str) -> str | None:
    return next((file for file in map(name.removesuffix, (DEV, FC)) if is_domain_file(file)), None)


def get_suite_path(name: str) -> str | None:
    """Return the domain file or the trajectories that `name` reads; None for a built-in suite."""
    return None if name in SUITES else _domain_file(name) or name


def is_trajectory_suite(name: str) -> bool:
    return name not in SUITES and not _domain_file(name)


def check_suite_name(name: str) -> None:
    if name not in SUITES and not _domain_file(name) and not names_data(name):
        raise unknown("suite", name, SUITES)


def load_suite(name: str | Path, reading: Reading = PLAIN) -> Suite:
    """A built-in suite, that of a domain's file (`shop.py`, `shop.py-dev`, `shop.py-fc`), or a file of trajectories."""
    check_suite_name(name := str(name))
    if name in SUITES:
        return _frozen(name)
    if not (file := _domain_file(name)):
        return drop_duplicates(suite_of(stem(name), score_files(name, reading=reading)))
    (domain,) = ready_domains([file])
    return reliability_suite(domain) if name.endswith(FC) else domain_suite(domain, dev=name.endswith(DEV))


@cache
def domain_suite(domain: Domain, dev: bool = False) -> Suite:
    ready_domains([domain])
    name = domain.name + (DEV if dev else "")
    if name in SUITES:
        raise UserError(f"{name!r} is the name of a built-in suite; give the domain another")
    return Suite(name, own_domain_tasks(domain, name, "dev" if dev else "test"), BFCL_LIMITS)


@cache
def reliability_suite(domain: Domain) -> Suite:
    """The dimensions of `fc-900`, over a domain's own tools."""
    ready_domains([domain])
    return Suite(domain.name + FC, own_fc_tasks(domain, domain.name + FC), SHORT_LIMITS)


def build(name: str) -> Suite:
    """A built-in suite as this machine makes it, unchecked."""
    make, limits, _ = SUITES[name]
    return Suite(name, make(name, "dev" if name.endswith(DEV) else "test"), limits)


@cache
def _frozen(name: str) -> Suite:
    _, limits, published = SUITES[name]
    path = cache_folder() / "suites" / f"{name}-{published}.json"
    with suppress(OSError, ValueError, LookupError, TypeError):  # a missing or damaged copy is made again
        if (suite := Suite(name, _read_copy(path), limits)).hash == published:
            return suite
    suite = build(name)
    if published and suite.hash != published:
        raise UserError(
            f"this installation made {name} with the hash {suite.hash}, not the published {published}, so its scores "
            "could not be compared with others'. Please report it, with your Python and library versions"
        )
    with suppress(OSError):  # a cache that cannot be written only costs time
        _write_copy(path, suite)
    return suite


def _write_copy(path: Path, suite: Suite) -> None:
    """Each menu is stored once: written out for every task, menus would be nine tenths of the file."""
    menus: dict[str, list[Json]] = {}
    rows = [task.to_json() for task in suite.tasks]
    for row in rows:
        key = digest(row["tools"])
        menus[key], row["tools"] = row["tools"], key
    with replacing(path) as file:
        file.write(json.dumps({"menus": menus, "tasks": rows}))


def _read_copy(path: Path) -> list[Trajectory]:
    stored = json.loads(path.read_bytes())
    tasks = (Trajectory.model_validate(row | {"tools": stored["menus"][row["tools"]]}) for row in stored["tasks"])
    return [attach_load(task, task.load, task.load_version) for task in tasks]
