"""Made-up names, texts and dates that several domains draw on."""

from datetime import date, timedelta
from random import Random
from typing import Any

from .domain import Said

FIRST_NAMES = ("Ana", "Ben", "Chen", "Dana", "Eli", "Fay", "Hugo", "Ivan", "Jade", "Kim", "Leo", "Maya", "Omar", "Rosa")
LAST_NAMES = ("Adams", "Baker", "Cruz", "Diaz", "Evans", "Fox", "Gray", "Hill", "Khan", "Lee", "Park", "Reed", "Wong")
STREETS = ("Elm", "Oak", "Pine", "Lake", "Mill", "River", "Church", "Market", "Bridge", "Garden")
TOPICS = (
    *("budget", "roadmap", "audit", "workshop", "survey", "merger", "newsletter", "prototype", "contract", "webinar"),
    *("rollout", "forecast", "podcast", "redesign", "hackathon", "migration", "training", "campaign", "handbook"),
)
_NEWS = (
    *("is ready for review", "starts next week", "has been postponed", "went better than expected"),
    *("needs more volunteers", "is finally done", "was approved today", "is behind schedule", "has a new owner"),
)
_REMARKS = (
    *("Thanks for the update", "Well done, everyone", "Let us talk on Monday", "I will take a look tonight"),
    *("Count me in", "Happy to help with this", "That is great news", "Please keep me posted", "See you there"),
)
_MONTHS = "January February March April May June July August September October November December"


def news(topic: str, rng: Random) -> str:
    return f"The {topic} {rng.choice(_NEWS)}"


def any_text(_: Any, rng: Random) -> str:
    return rng.choice(_REMARKS) if rng.random() < 0.3 else news(rng.choice(TOPICS), rng)


def handle(first_name: str, rng: Random) -> str:
    return f"{first_name}_{rng.choice(LAST_NAMES)}".lower()


def password(rng: Random) -> str:
    return f"{rng.choice(STREETS)}{rng.randint(100, 999)}{rng.choice('xyzq')}"


def day_in(year: int, rng: Random) -> Said:
    """An ISO date, said in one of three ways."""
    day = date(year, 1, 1) + timedelta(rng.randrange(365))
    month = _MONTHS.split()[day.month - 1]
    return Said(str(day), rng.choice((str(day), f"{month} {day.day}, {year}", f"{day.day} {month} {year}")))
