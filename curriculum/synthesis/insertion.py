"""Taking up an existing task, so that turns with edges back into it can be added."""

from ..domains.domain import Domain, Request
from ..domains.environment import has_simulator
from ..domains.registry import find_domain
from ..errors import UserError
from ..trajectories.record import Function, Trajectory
from ..trajectories.results import parsed
from .conversation import Conversation, Made, Reference, Topic
from .menus import Menu, slots_of
from .search import replays


def check_extensible(task: Trajectory) -> None:
    if not has_simulator(task):
        raise UserError(f"record {task.id} has no simulator: it needs known `domains` and an `initial_state`")
    if (task.model_extra or {}).get("source") in ("bfcl", "generated"):
        raise UserError(f"record {task.id} is a suite's task, and training data must not derive from one")
    if not task.turns or not replays(task):
        raise UserError(f"record {task.id} has no user turn, or its calls do not give its recorded results")


def resumed(task: Trajectory, id: str) -> Conversation:
    domains = tuple(map(find_domain, task.domains or ()))
    offered = (tool["function"]["name"] for tool in task.tools)
    menu = Menu(domains, tuple(name for name in offered if any(name in domain.toolkit.schemas for domain in domains)))
    conversation = Conversation(menu, task.model_copy(update={"id": id}))
    texts = []
    for number, turn in enumerate(task.turns):
        texts.append((f"turn:{number}", turn[0].content))
        for call in (call for message in turn for call in message.calls):
            made = conversation.run(call, {})
            texts.append((made.node, made.result))
            for domain in domains:
                conversation.topics += [Topic(number, number, *topic) for topic in _topics(domain, made, number)]
                conversation.closed |= any(step.final and step.tool == call.name for step in domain.requests)
    conversation.adopt(task.messages, task.dependencies or [], texts)
    conversation.requests = conversation.turns
    conversation.checks = list(task.checks or ())
    conversation.tags = list((task.model_extra or {}).get("tags", ()))
    return conversation


def _topics(domain: Domain, made: Made, turn: int) -> list[tuple[str, Reference]]:
    """The values that a call took or made, where the domain can refer back to their kinds."""
    call: Function = made.call
    result = parsed(made.result)
    shown = call.arguments | (result if isinstance(result, dict) else {})
    found = []
    for step in (step for step in (*domain.requests, *domain.lookups) if step.tool == call.name):
        taken = slots_of(domain, step).items()
        found += [(kind, call.arguments[name], f"turn:{turn}") for name, kind in taken if name in call.arguments]
        gives = step.gives.items() if isinstance(step, Request) else ()
        found += [(kind, shown[name], made.node) for kind, name in gives if name in shown]
    return [(kind, Reference(value, "", source)) for kind, value, source in found if domain.kinds[kind].noun]
