"""BFCL's workspace messenger, described for the generator. The first user of a state is the one who speaks."""

from random import Random
from typing import Any

from ...storage import Json
from ..domain import Domain, Kind, Lookup, Prerequisite, Question, Request, spoken
from ..pools import FIRST_NAMES, TOPICS, any_text, news
from .simulator import BfclToolkit


def new_state(rng: Random) -> Json:
    ids = [f"USR{number:03}" for number in rng.sample(range(11, 400), 7)]
    inbox = [{rng.choice(ids[1:]): news(topic, rng)} for topic in rng.sample(TOPICS, rng.randint(4, 6))]
    return {
        "user_count": rng.randint(400, 900),
        "user_map": dict(zip(rng.sample(FIRST_NAMES, 7), ids, strict=True)),
        "inbox": inbox,
        "message_count": len(inbox),
        "current_user": rng.choice((ids[0], None)),
        "random_seed": rng.randrange(10**6),
    }


def _topic(api: Any, rng: Random) -> str:
    sent = " ".join(text for message in api.inbox for text in message.values())
    return rng.choice([topic for topic in TOPICS if topic in sent])


DOMAIN = Domain(
    name="MessageAPI",
    toolkit=BfclToolkit("MessageAPI"),
    new_state=new_state,
    kinds={
        "my_id": Kind(
            lambda api, _: api.current_user or next(iter(api.user_map.values())),
            told="On the messenger I am {0}. | I go by {0} on the messenger. | My own messenger ID is {0}. | I'm {0} in"
            " the workspace.",
        ),
        "user": Kind(lambda api, rng: rng.choice(list(api.user_map)[1:])),
        "receiver_id": Kind(lambda api, rng: rng.choice(list(api.user_map.values())[1:]), noun="contact"),
        "user_name": Kind(lambda api, rng: rng.choice([name for name in FIRST_NAMES if name not in api.user_map])),
        "keyword": Kind(_topic, '"{0}"'),
        "text": Kind(any_text, '"{0}"'),
    },
    lookups=(
        Lookup("get_user_id", "receiver_id", "{user}", "user_id"),
        Lookup(
            "search_messages",
            "receiver_id",
            "the person who got my message mentioning {keyword} | the recipient of my message with {keyword} in it"
            " | whoever I messaged about {keyword} | the colleague I wrote to about {keyword}",
            among=lambda result: [("", row["receiver_id"]) for row in result["results"]],
        ),
        Lookup(
            "search_messages",
            "text",
            "the exact words of my message mentioning {keyword} | the same text as my message with {keyword} in it"
            " | the text of my message about {keyword}",
            among=lambda result: [("", row["message"]) for row in result["results"]],
        ),
    ),
    requests=(
        Request(
            "send_message",
            "write to {receiver_id} with {message} | drop {receiver_id} a line saying {message} | send {message} to"
            " {receiver_id} | message {receiver_id} with {message} | pass {message} on to {receiver_id}",
            "I sent it to {receiver_id}. | {receiver_id} has your message.",
            "{receiver_id} needs to hear this from me, word for word: {message}. | I owe {receiver_id} a note, exactly"
            " {message}. | Make sure {receiver_id} gets precisely {message} from me.",
            takes={"message": "text"},
        ),
        Request(
            "delete_message",
            "erase the last thing I sent to {receiver_id} | take back my most recent note to {receiver_id} | delete"
            " my latest message to {receiver_id} | unsend my last message to {receiver_id}",
            "Your latest message to {receiver_id} is deleted.",
            "I regret what I last wrote to {receiver_id}. Make it disappear. | What I last told {receiver_id} should"
            " never have gone out. | {receiver_id} mustn't see the last thing I wrote.",
        ),
        Request(
            "add_contact",
            "put {user_name} in my contacts | register {user_name} in the workspace | add {user_name} as a contact"
            " | save {user_name} as a new contact",
            "{user_name} is added as {user_id}.",
            "{user_name} has just joined us and isn't in my address book yet. | I have no way to reach {user_name} on"
            " here yet. Fix that. | {user_name} is new, and I'll want to be able to write to them.",
            gives={"receiver_id": "user_id"},
        ),
        Question(
            "get_user_id",
            "tell me the messenger ID of {user} | look up which ID {user} has in the workspace | What is the user ID of"
            " {user}? | find the workspace ID for {user}",
            "{user} is {user_id}.",
            gives={"receiver_id": "user_id"},
        ),
        Question(
            "list_users",
            "name everyone in the workspace | tell me who is on the messenger | Who is in the workspace? | show me all"
            " the people in the workspace",
            "The workspace has {user_list}.",
            "Who can I write to on here? | Who else uses this messenger? | Which colleagues could I reach by chat?",
        ),
        Question(
            "search_messages",
            "dig out my messages that mention {keyword} | pull up each message with {keyword} in it | search my"
            " messages for {keyword} | Which of my messages contain {keyword}?",
            lambda result: f"I found: {spoken([row['message'] for row in result['results']])}.",
            "Did I ever bring up {keyword} in a chat? | What did I tell people about {keyword}? | I'm sure I wrote to"
            " somebody about {keyword}. What did I say?",
        ),
        Question(
            "view_messages_sent",
            "bring up my whole outbox | give me my full history of sent messages | show all the messages I have sent"
            " | What messages have I sent so far?",
            "You sent these: {messages}.",
            "Let me reread everything I have written to people. | Remind me of everything I wrote to my colleagues. |"
            " I've lost track of what I said to whom.",
        ),
        Question(
            "get_message_stats",
            "give me the figures on my messaging | sum up my messenger activity in numbers | show my message statistics"
            " | What are my messaging stats?",
            "You have {stats[received_count]} messages with {stats[total_contacts]} contacts.",
        ),
        Question(
            "message_get_login_status",
            "check whether I'm signed in to the messenger | see if my messenger session is active | Am I logged in to"
            " the messenger? | tell me if I am logged in for messaging",
            lambda result: f"You are {'' if result['login_status'] else 'not '}logged in.",
        ),
    ),
    prerequisites=(
        Prerequisite(
            "message_login",
            ["send_message", "delete_message", "view_messages_sent", "search_messages", "get_message_stats"],
            lambda api, _: api.current_user,
            takes={"user_id": "my_id"},
        ),
    ),
)
