"""BFCL's Twitter, described for the generator."""

from random import Random
from typing import Any

from ...storage import Json
from ..domain import Domain, Kind, Lookup, Prerequisite, Question, Request, Said, spoken
from ..pools import FIRST_NAMES, TOPICS, any_text, handle, news, password
from .simulator import BfclToolkit


def new_state(rng: Random) -> Json:
    me, *others = (handle(name, rng) for name in rng.sample(FIRST_NAMES, 6))
    ids = sorted(rng.sample(range(100, 900), 9))
    authors = rng.sample([me, me, *others, *others[:2]], 9)
    return {
        "username": me,
        "password": password(rng),
        "authenticated": rng.random() < 0.5,
        "tweets": {
            str(id): {"id": id, "username": author, "content": news(topic, rng), "tags": [], "mentions": []}
            for id, author, topic in zip(ids, authors, rng.sample(TOPICS, 9), strict=True)
        },
        "following_list": rng.sample(others, 3),
        "tweet_counter": ids[-1] + 1,
    }


def _author(api: Any, rng: Random) -> str:
    return rng.choice([tweet["username"] for tweet in api.tweets.values() if tweet["username"] != api.username])


def _topic(tweet: Json) -> str:
    return next((topic for topic in TOPICS if topic in tweet["content"]), "")


def _quoted(values: list[str]) -> Said:
    return Said(values, spoken([f'"{value}"' for value in values]))


def _contents(tweets: list[Json]) -> str:
    return "I found " + spoken([f'"{tweet["content"]}"' for tweet in tweets]) + "."


DOMAIN = Domain(
    name="TwitterAPI",
    toolkit=BfclToolkit("TwitterAPI"),
    new_state=new_state,
    kinds={
        "login": Kind(
            lambda api, _: {"username": api.username, "password": api.password},
            told='My Twitter login is "{0[username]}", password "{0[password]}". | For Twitter, use "{0[username]}" and'
            ' the password "{0[password]}". | My Twitter username is "{0[username]}" and my password is'
            ' "{0[password]}". | Twitter account: "{0[username]}", password "{0[password]}".',
        ),
        "tweet_id": Kind(lambda api, rng: rng.choice(list(api.tweets)), "tweet {0}", "tweet"),
        "author": Kind(_author, "user {0}", "user"),
        "keyword": Kind(
            lambda api, rng: rng.choice([topic for topic in map(_topic, api.tweets.values()) if topic]), '"{0}"'
        ),
        "tags": Kind(lambda _, rng: _quoted([f"#{topic}" for topic in rng.sample(TOPICS, rng.randint(1, 3))])),
        "mentioned_usernames": Kind(
            lambda _, rng: _quoted([f"@{handle(name, rng)}" for name in rng.sample(FIRST_NAMES, rng.randint(1, 2))])
        ),
        "text": Kind(any_text, '"{0}"'),
    },
    lookups=(
        Lookup(
            "search_tweets",
            "tweet_id",
            "the one tweet containing {keyword} | the only tweet with {keyword} in it | the tweet that mentions"
            " {keyword}",
            among=lambda tweets: [("", tweet["id"]) for tweet in tweets],
        ),
        Lookup(
            "get_user_tweets",
            "tweet_id",
            "the tweet on the {which} from {username} | the {which} tweet written by {username} | the tweet about the"
            " {which} by {username}",
            takes={"username": "author"},
            among=lambda tweets: [(_topic(tweet), tweet["id"]) for tweet in tweets if _topic(tweet)],
        ),
        Lookup(
            "get_tweet",
            "author",
            "the person who posted {tweet_id} | the account behind {tweet_id} | the author of {tweet_id} | whoever"
            " wrote {tweet_id}",
            "username",
        ),
        Lookup(
            "get_tweet",
            "text",
            "the exact words of {tweet_id} | the same wording as {tweet_id} | the text of {tweet_id}",
            "content",
        ),
    ),
    requests=(
        Request(
            "post_tweet",
            "put {content} out on Twitter | publish {content} on my Twitter feed | tweet {content} | post {content} on"
            " Twitter",
            "That is tweet {id}. | It is posted as tweet {id}.",
            "My followers should hear exactly this: {content}. | Let my timeline have {content}, as it is. | I want"
            " the world to read {content}, word for word.",
            takes={"content": "text"},
            gives={"tweet_id": "id"},
        ),
        Request(
            "post_tweet",
            "put {content} out on Twitter, with {tags} in its list of tags | publish {content} on Twitter, with the"
            " tags field set to {tags} | tweet {content}, with the separate tags {tags}",
            "That is tweet {id}, tagged {tags}.",
            takes={"content": "text"},
            gives={"tweet_id": "id"},
        ),
        Request(
            "retweet",
            "repost {tweet_id} | reshare {tweet_id} | retweet {tweet_id} | share {tweet_id} with my followers",
            "I retweeted {tweet_id}.",
            "{tweet_id} deserves a wider audience. Pass it on. | Spread {tweet_id} to my own followers. | My followers"
            " ought to see {tweet_id} too.",
        ),
        Request(
            "comment",
            "respond to {tweet_id} with {comment_content} | leave {comment_content} as a reply on {tweet_id} | reply to"
            " {tweet_id} with {comment_content} | comment {comment_content} on {tweet_id}",
            "Your comment is under tweet {tweet_id}.",
            "Underneath {tweet_id}, I want to say {comment_content}. | My answer to {tweet_id} is {comment_content}."
            " | Chime in on {tweet_id} for me with {comment_content}.",
            takes={"comment_content": "text"},
        ),
        Request(
            "mention",
            "add {mentioned_usernames} to the mentions on {tweet_id} | have {tweet_id} mention"
            " {mentioned_usernames} | mention {mentioned_usernames} in"
            " {tweet_id}",
            "Tweet {tweet_id} now mentions {mentioned_usernames}.",
            when=lambda api, slots: api.tweets[slots["tweet_id"]]["username"] == api.username,
        ),
        Request(
            "follow_user",
            "subscribe me to {username_to_follow} | add {username_to_follow} to the people I follow | follow"
            " {username_to_follow} | start following {username_to_follow}",
            "You now follow {username_to_follow}.",
            "I want more of {username_to_follow} in my feed. | I'd hate to miss anything from {username_to_follow}."
            " | Keep me up to date with {username_to_follow} from now on.",
            takes={"username_to_follow": "author"},
        ),
        Request(
            "unfollow_user",
            "unsubscribe me from {username_to_unfollow} | drop {username_to_unfollow} from the people I follow"
            " | unfollow {username_to_unfollow} | stop following {username_to_unfollow}",
            "You no longer follow {username_to_unfollow}.",
            "Keep {username_to_unfollow} out of my feed from now on. | Get {username_to_unfollow} out of my timeline"
            " for good. | I'm tired of hearing from {username_to_unfollow}.",
            takes={"username_to_unfollow": "author"},
        ),
        Question(
            "get_tweet",
            "bring up {tweet_id} | read out {tweet_id} | show me {tweet_id} | What does {tweet_id} say?",
            '{username} wrote "{content}".',
        ),
        Question(
            "get_tweet_comments",
            "bring up the replies to {tweet_id} | see what was posted under {tweet_id} | show the comments on"
            " {tweet_id} | Has anyone commented on {tweet_id}?",
            lambda comments: f"Its comments: {spoken([comment['content'] for comment in comments])}.",
            "How did people react to {tweet_id}? | Did {tweet_id} start a discussion? | What are people saying under"
            " {tweet_id}?",
        ),
        Question(
            "get_user_tweets",
            "bring up everything posted by {username} | give me the timeline of {username} | show all tweets by"
            " {username} | What has {username} tweeted?",
            _contents,
            "What has {username} been saying? | Catch me up on {username}. | What's been on the mind of {username}?",
            takes={"username": "author"},
        ),
        Question(
            "search_tweets",
            "dig out any tweets containing {keyword} | look across Twitter for {keyword} | search Twitter for {keyword}"
            " | Which tweets mention {keyword}?",
            _contents,
            "Is anybody on Twitter talking about {keyword}? | What's the buzz on Twitter around {keyword}? | Has"
            " {keyword} come up on Twitter?",
        ),
        Question(
            "get_user_stats",
            "give me the Twitter figures for {username} | sum up {username} in tweet, retweet and following counts"
            " | show the Twitter statistics of {username}",
            "{username} has {tweet_count} tweets and {retweet_count} retweets.",
            takes={"username": "author"},
        ),
        Question(
            "list_all_following",
            "name the accounts I follow | tell me who I am subscribed to on Twitter | Who do I follow on Twitter?"
            " | list everyone I follow",
            "You follow {following_list}.",
            "Whose posts fill my feed? | Who am I keeping up with on Twitter? | Who makes up my timeline?",
        ),
        Question(
            "posting_get_login_status",
            "check whether I'm signed in to Twitter | see if my Twitter session is active | Am I logged in to Twitter?"
            " | tell me if I am logged in on Twitter",
            lambda result: f"You are {'' if result['login_status'] else 'not '}logged in.",
        ),
    ),
    prerequisites=(
        Prerequisite(
            "authenticate_twitter",
            ["post_tweet", "retweet", "comment", "follow_user", "unfollow_user", "list_all_following"],
            lambda api, _: api.authenticated,
            takes={"login": "login"},
        ),
    ),
)
