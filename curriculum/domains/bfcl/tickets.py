"""BFCL's support desk, described for the generator. The author of a state's first ticket is the one who speaks."""

from random import Random
from typing import Any

from ...storage import Json
from ..domain import Domain, Kind, Lookup, Prerequisite, Question, Request, Said, between, spoken
from ..pools import FIRST_NAMES, handle, password
from .simulator import BfclToolkit

THINGS = ("Printer", "Laptop", "Projector", "Router", "Scanner", "Badge", "Headset", "Monitor", "Keyboard", "Webcam")
FAULTS = ("not working", "keeps failing", "needs replacing", "is too slow", "has gone missing")
DETAILS = ("since the update", "on the second floor", "every morning", "in the meeting room", "after the move")
FIXES = (
    "Replaced the cable",
    "Reinstalled the driver",
    "Swapped for a spare",
    "Fixed by a restart",
    "Cleaned it",
)


def new_state(rng: Random) -> Json:
    me, other = (handle(name, rng) for name in rng.sample(FIRST_NAMES, 2))
    ids = sorted(rng.sample(range(1000, 9000), 7))
    queue = [
        {
            "id": id,
            "title": f"{thing} {rng.choice(FAULTS)}",
            "description": f"{thing} trouble, {rng.choice(DETAILS)}",
            "status": rng.choice(("Open", "Open", "In Progress")),
            "priority": rng.randint(1, 5),
            "created_by": author,
        }
        for id, thing, author in zip(ids, rng.sample(THINGS, 7), (me, other, me, other, me, other, me), strict=True)
    ]
    return {"ticket_queue": queue, "ticket_counter": ids[-1] + 1, "current_user": rng.choice((me, None))}


def _login(api: Any, rng: Random) -> Json:
    return {"username": api.current_user or api.ticket_queue[0]["created_by"], "password": password(rng)}


def _new_title(api: Any, rng: Random) -> str:
    taken = " ".join(ticket.get("title", "") for ticket in api.ticket_queue)
    return f"{rng.choice([thing for thing in THINGS if thing not in taken])} {rng.choice(FAULTS)}"


def _changes(_: Any, rng: Random) -> Said:
    priority, details = rng.randint(1, 5), f"It also happens {rng.choice(DETAILS)}"
    return rng.choice(
        (
            Said({"priority": priority}, f"priority {priority}"),
            Said({"description": details}, f'the description "{details}"'),
            Said(
                {"description": details, "priority": priority}, f'the description "{details}" and priority {priority}'
            ),
        )
    )


def _is_live(api: Any, slots: Json) -> bool:
    ticket = api._find_ticket(slots["ticket_id"])
    return bool(ticket) and ticket["status"] not in ("Closed", "Resolved")


def _titles(tickets: list[Json]) -> str:
    return "Your tickets: " + spoken([f"{ticket['id']} ({ticket['title']})" for ticket in tickets]) + "."


DOMAIN = Domain(
    name="TicketAPI",
    toolkit=BfclToolkit("TicketAPI"),
    new_state=new_state,
    kinds={
        "login": Kind(
            _login,
            told='My help desk login is "{0[username]}", password "{0[password]}". | For the help desk, use'
            ' "{0[username]}" and the password "{0[password]}". | My help desk username is "{0[username]}" and my'
            ' password is "{0[password]}". | Help desk account: "{0[username]}", password "{0[password]}".',
        ),
        "ticket_id": Kind(lambda api, rng: rng.choice(api.ticket_queue)["id"], "ticket {0}", "ticket"),
        "title": Kind(_new_title, '"{0}"'),
        "priority": Kind(between(2, 5)),
        "resolution": Kind(lambda _, rng: rng.choice(FIXES), '"{0}"'),
        "updates": Kind(_changes),
        "text": Kind(lambda _, rng: f"It happens {rng.choice(DETAILS)}", '"{0}"'),
    },
    lookups=(
        Lookup(
            "get_user_tickets",
            "ticket_id",
            "the ticket I raised over the {which} | the {which} ticket that I filed | my ticket about the {which}"
            " | my {which} ticket",
            among=lambda tickets: [(ticket["title"].partition(" ")[0].lower(), ticket["id"]) for ticket in tickets],
        ),
        Lookup(
            "get_ticket",
            "text",
            "a copy of the details in {ticket_id} | the same details as in {ticket_id} | the description of"
            " {ticket_id}",
            "description",
        ),
    ),
    requests=(
        Request(
            "create_ticket",
            "raise a priority {priority} ticket headed {title}, described as {description} | file a ticket at priority"
            " {priority}, with {title} for its title and {description} for its description | open a ticket titled"
            " {title} with priority {priority}, and for the description use {description} | log a new priority"
            " {priority} ticket called {title}, its description being {description}",
            "That is ticket {id}. | I opened ticket {id}.",
            "The help desk should know about this. Headline: {title}. Details: {description}. Urgency: {priority}."
            " | Support hasn't heard of this yet. Subject: {title}. Body: {description}. Level: {priority}."
            " | Get the help desk onto {title}, at urgency {priority}. For details give them {description}.",
            takes={"description": "text"},
            gives={"ticket_id": "id"},
        ),
        Request(
            "create_ticket",
            "raise a ticket with nothing but the heading {title} | file a bare ticket headed {title} | open a ticket"
            " with just the title {title} | log a ticket called {title}, with no other details",
            "That is ticket {id}. | I opened ticket {id}.",
            gives={"ticket_id": "id"},
        ),
        Request(
            "close_ticket",
            "have {ticket_id} closed | mark {ticket_id} as closed | close {ticket_id} | shut {ticket_id}",
            "Ticket {ticket_id} is closed.",
            "{ticket_id} is no longer needed. End it, without recording a fix. | {ticket_id} is moot, and wasn't"
            " fixed. Take it off the queue. | We're dropping {ticket_id} without a fix.",
            when=_is_live,
        ),
        Request(
            "resolve_ticket",
            "mark {ticket_id} as resolved, noting {resolution} | record {resolution} as the resolution of {ticket_id}"
            " | resolve {ticket_id} with the note {resolution} | set {ticket_id} to resolved, saying {resolution}",
            "Ticket {ticket_id} is resolved.",
            "{ticket_id} is fixed. Record the fix as {resolution}. | We cracked {ticket_id}, and the answer was"
            " {resolution}. | {ticket_id} has been sorted out; put down {resolution} as the fix.",
            when=_is_live,
        ),
        Request(
            "edit_ticket",
            "amend {ticket_id} so it has {updates} | switch {ticket_id} to {updates} | give {ticket_id} {updates}"
            " | update {ticket_id} to have {updates}",
            "Ticket {ticket_id} now has {updates}.",
            "{ticket_id} ought to have {updates}. | {ticket_id} was filed wrongly; it needs {updates}. | I'd rather"
            " {ticket_id} had {updates}.",
            when=_is_live,
        ),
        Question(
            "get_ticket",
            "bring up {ticket_id} | give me the details of {ticket_id} | show me {ticket_id} | What is the status of"
            " {ticket_id}?",
            'It is "{title}": {status}, priority {priority}.',
            "Where do things stand with {ticket_id}? | Remind me what {ticket_id} was about. | Any movement on"
            " {ticket_id}?",
        ),
        Question(
            "get_user_tickets",
            "bring up every ticket I have raised, whatever its status | give me all my tickets, in any state | list all"
            " of my tickets, open or not",
            _titles,
            "What have I ever reported to the help desk? | What have I bothered support with, past and present?"
            " | Remind me of everything I've asked the help desk for.",
        ),
        Question(
            "ticket_get_login_status",
            "check whether I'm signed in to the help desk | see if my help desk session is active | Am I logged in to"
            " the ticket system? | tell me if I am logged in at the help desk",
            lambda result: f"You are {'' if result['login_status'] else 'not '}logged in.",
        ),
        Request(
            "logout",
            "sign me out of the help desk | end my help desk session | log me out of the ticket system | log me off the"
            " help desk",
            "You are logged out.",
            final=True,
        ),
    ),
    prerequisites=(
        Prerequisite(
            "ticket_login",
            ["create_ticket", "get_user_tickets"],
            lambda api, _: api.current_user,
            takes={"login": "login"},
        ),
    ),
)
