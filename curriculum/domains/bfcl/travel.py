"""BFCL's travel agency, described for the generator."""

from random import Random
from typing import Any

from ...storage import Json
from ..domain import Domain, Kind, Lookup, Question, Request, Said, between, one_of, spoken
from ..pools import FIRST_NAMES, LAST_NAMES, day_in
from .simulator import BfclToolkit

# Every route from the first group to the second has a fare. The towns are invented, so their codes cannot be known.
ORIGINS = ("SFO", "LAX", "JFK", "ORD", "BOS", "RMS", "SBK", "MPC", "SVP")
ORIGIN_TOWNS = ("Rivermist", "Stonebrook", "Maplecrest", "Silverpine")
DESTINATIONS = ("SHD", "SSV", "OKD", "WLB", "CRH", "ATV", "PHV", "GFD")
DESTINATION_TOWNS = ("Shadowridge", "Oakendale", "Willowbend", "Autumnville", "Pinehaven", "Greenfield")
COMPLAINTS = ("I need a window seat", "My name is misspelt", "I was charged twice", "Can I add a bag")
CLASSES = ("economy", "business", "first")
CURRENCIES = ("RMB", "EUR", "JPY", "GBP", "CAD", "AUD", "INR", "BRL", "MXN")
AIRPORT_OF = "the airport serving {location} | the closest airport to {location} | {location}"


def _card_number(rng: Random) -> str:
    return str(rng.randrange(4 * 10**15, 5 * 10**15))


def new_state(rng: Random) -> Json:
    cards = {
        f"card_{number}": {"card_number": _card_number(rng), "balance": float(rng.randint(30000, 90000))}
        for number in rng.sample(range(100, 1000), 3)
    }
    bookings = {
        str(rng.randrange(10**6, 10**7)): {
            "card_id": rng.choice(list(cards)),
            "travel_date": day_in(2027, rng).value,
            "travel_from": rng.choice(ORIGINS),
            "travel_to": destination,
            "travel_class": rng.choice(CLASSES),
            "travel_cost": float(rng.randrange(200, 2000, 10)),
            "transaction_id": str(rng.randrange(10**7, 10**8)),
        }
        for destination in rng.sample(DESTINATIONS, 3)
    }
    return {
        "credit_card_list": cards,
        "booking_record": bookings,
        "access_token": f"tok{rng.randrange(10**5, 10**6)}",
        "token_type": "Bearer",
        "token_expires_in": 3600,
        "token_scope": "read_write",
        "user_first_name": rng.choice(FIRST_NAMES),
        "user_last_name": rng.choice(LAST_NAMES),
        "random_seed": rng.randrange(10**6),
    }


def _new_card(api: Any, rng: Random) -> Json:
    return {
        "card_number": _card_number(rng),
        "expiration_date": f"{rng.randint(1, 12):02}/{rng.randint(2029, 2034)}",
        "cardholder_name": f"{api.user_first_name} {api.user_last_name}",
        "card_verification_number": rng.randint(100, 999),
    }


def _traveller(api: Any, rng: Random) -> Said:
    born, passport = day_in(rng.randint(1960, 1999), rng), f"US{rng.randrange(10**6, 10**7)}"
    names = {"first_name": api.user_first_name, "last_name": api.user_last_name}
    words = f"{api.user_first_name} {api.user_last_name}, born {born.words}, passport {passport}"
    return Said(names | {"date_of_birth": born.value, "passport_number": passport}, words)


def _client(api: Any, rng: Random) -> Json:
    return {
        "client_id": f"app{rng.randint(100, 999)}",
        "client_secret": f"sec{rng.randint(10000, 99999)}",
        "refresh_token": f"ref{rng.randint(10000, 99999)}",
        "grant_type": "read_write",
        "user_first_name": api.user_first_name,
        "user_last_name": api.user_last_name,
    }


def _currencies(_: Any, rng: Random) -> Json:
    base, target = rng.sample(("USD", rng.choice(CURRENCIES)), 2)
    return {"base_currency": base, "target_currency": target}


def _bookings(result: Json) -> str:
    rows = result["booking_history"].items()
    return "Your bookings: " + spoken([f"{id} to {row['travel_to']}" for id, row in rows]) + "."


DOMAIN = Domain(
    name="TravelAPI",
    toolkit=BfclToolkit("TravelAPI"),
    new_state=new_state,
    kinds={
        "access_token": Kind(
            lambda api, _: api.access_token,
            told="My token for the travel site is {0}. | For the travel site, use the token {0}. | My travel access"
            " token is {0}. | Travel token: {0}.",
        ),
        "card_id": Kind(lambda api, rng: rng.choice(list(api.credit_card_list)), "the card with ID {0}", "card"),
        "booking_id": Kind(lambda api, rng: rng.choice(list(api.booking_record)), "booking {0}", "booking"),
        "travel_from": Kind(one_of(*ORIGINS)),
        "travel_to": Kind(one_of(*DESTINATIONS)),
        "origin_town": Kind(one_of(*ORIGIN_TOWNS)),
        "destination_town": Kind(one_of(*DESTINATION_TOWNS)),
        "travel_date": Kind(lambda _, rng: day_in(2027, rng)),
        "travel_class": Kind(one_of(*CLASSES), "{0} class"),
        "insurance_type": Kind(one_of("comprehensive", "baggage", "medical", "cancellation"), '"{0}"'),
        "insurance_cost": Kind(between(25, 195, 5), "${0}"),
        "budget_limit": Kind(between(2000, 9500, 250), "${0:,}"),
        "value": Kind(between(120, 9000, 10)),
        "currencies": Kind(_currencies, "{0[base_currency]} into {0[target_currency]}"),
        "new_card": Kind(
            _new_card,
            "number {0[card_number]}, expiring {0[expiration_date]}, in the name of {0[cardholder_name]}, security code"
            " {0[card_verification_number]}",
        ),
        "traveller": Kind(_traveller),
        "client": Kind(
            _client,
            "{0[user_first_name]} {0[user_last_name]}, with {0[grant_type]} access, client ID {0[client_id]}, secret"
            " {0[client_secret]} and refresh token {0[refresh_token]}",
        ),
        "text": Kind(one_of(*COMPLAINTS), '"{0}"'),
    },
    lookups=(
        Lookup(
            "get_nearest_airport_by_city",
            "travel_from",
            AIRPORT_OF,
            "nearest_airport",
            takes={"location": "origin_town"},
        ),
        Lookup(
            "get_nearest_airport_by_city",
            "travel_to",
            AIRPORT_OF,
            "nearest_airport",
            takes={"location": "destination_town"},
        ),
        Lookup(
            "get_all_credit_cards",
            "card_id",
            "the card whose number ends {which} | the card with last digits {which} | my card ending in {which}",
            among=lambda result: [(card["card_number"][-4:], id) for id, card in result["credit_card_list"].items()],
        ),
        Lookup(
            "get_booking_history",
            "booking_id",
            "my reservation to {which} | the trip I booked to {which} | my booking to {which} | my flight to {which}",
            among=lambda result: [(row["travel_to"], id) for id, row in result["booking_history"].items()],
        ),
        Lookup(
            "retrieve_invoice",
            "travel_date",
            "the day of {booking_id} | the date that {booking_id} flies | the same date as {booking_id}",
            lambda result: result["invoice"]["travel_date"],
        ),
        Lookup(
            "retrieve_invoice",
            "text",
            "just the transaction ID of {booking_id} | only the transaction number of {booking_id} | nothing but the"
            " transaction ID for {booking_id}",
            lambda result: result["invoice"]["transaction_id"],
        ),
    ),
    requests=(
        Request(
            "book_flight",
            "reserve a seat in {travel_class} from {travel_from} to {travel_to} on {travel_date}, charged to {card_id}"
            " | buy a ticket from {travel_from} to {travel_to} for {travel_date}, {travel_class}, on {card_id} | book"
            " {travel_class} from {travel_from} to {travel_to} on {travel_date}, paying with {card_id} | use {card_id}"
            " to get me a flight on {travel_date} from {travel_from} to {travel_to} in {travel_class}",
            "That is booking {booking_id}. | You are booked, as {booking_id}.",
            "I have to get from {travel_from} to {travel_to} on {travel_date}. Make it {travel_class}, on {card_id}."
            " | Get me from {travel_from} to {travel_to} on {travel_date} in {travel_class}; {card_id} will cover it."
            " | On {travel_date} I'm going from {travel_from} to {travel_to}, {travel_class}. Arrange it on {card_id}.",
            gives={"booking_id": "booking_id"},
        ),
        Request(
            "cancel_booking",
            "have {booking_id} cancelled | scrap {booking_id} | cancel {booking_id} | call off {booking_id}",
            "Booking {booking_id} is cancelled.",
            "My plans fell through, so I won't be using {booking_id}. Get my money back. | I'm staying home after all."
            " Undo {booking_id}. | Get me out of {booking_id}.",
        ),
        Request(
            "purchase_insurance",
            "insure {booking_id} with {insurance_type} cover for {insurance_cost}, charged to {card_id} | take out a"
            " {insurance_cost} policy of type {insurance_type} on {booking_id}, using {card_id} | buy {insurance_type}"
            " insurance for {booking_id} at {insurance_cost}, paying with {card_id}",
            "That is policy {insurance_id}.",
            "I'd sleep better with {insurance_type} protection on {booking_id}. It's {insurance_cost}, on {card_id}. |"
            " In case things go wrong on {booking_id}, spend {insurance_cost} from {card_id} on {insurance_type}"
            " cover. | Cover me for {booking_id}: {insurance_type}, {insurance_cost}, on {card_id}.",
        ),
        Request(
            "set_budget_limit",
            "cap my travel spending at {budget_limit} | make {budget_limit} my travel budget | set my travel budget to"
            " {budget_limit} | limit my travel spending to {budget_limit}",
            "Your budget is ${budget_limit}.",
            "Don't let me go over {budget_limit} on trips. | {budget_limit} is all I can afford for trips; hold me to"
            " it. | Stop me from spending more than {budget_limit} on trips.",
        ),
        Request(
            "register_credit_card",
            "put a new card on file: {card} | save another card for travel, {card} | register a credit card with"
            " {card} | add my new card, {card}",
            "It is registered as {card_id}.",
            "Let me pay for future trips with this one too: {card}. | Here's another way for me to pay in future:"
            " {card}. | The bank sent me a new one, and the travel site should know: {card}.",
            takes={"card": "new_card"},
            gives={"card_id": "card_id"},
        ),
        Request(
            "authenticate_travel",
            "sign in afresh to the travel site as {client} | get a new travel session for {client} | log in to the"
            " travel system as {client}",
            "You are signed in, with the token {access_token}.",
            takes={"client": "client"},
            gives={"access_token": "access_token"},
        ),
        Question(
            "get_flight_cost",
            "quote me {travel_class} from {travel_from} to {travel_to} on {travel_date} | find the fare from"
            " {travel_from} to {travel_to} for {travel_date}, {travel_class} | What does {travel_class} cost from"
            " {travel_from} to {travel_to} on {travel_date}? | price a flight on {travel_date} from {travel_from} to"
            " {travel_to} in {travel_class}",
            "It costs ${travel_cost_list}.",
            "What would it set me back to go {travel_class} from {travel_from} to {travel_to} on {travel_date}? | How"
            " bad is {travel_class} on the wallet, from {travel_from} to {travel_to} on {travel_date}? | Just"
            " wondering: {travel_from} to {travel_to}, {travel_date}, {travel_class}. How much?",
        ),
        Question(
            "retrieve_invoice",
            "bring up the bill for {booking_id} | fetch the receipt for {booking_id} | get the invoice for {booking_id}"
            " | show me the invoice of {booking_id}",
            "Booking {booking_id} cost ${invoice[travel_cost]}, in transaction {invoice[transaction_id]}.",
            "Accounts want the paperwork for {booking_id}. | I need proof of payment for {booking_id}. | I have to"
            " claim {booking_id} on expenses, so I need the document.",
        ),
        Question(
            "get_credit_card_balance",
            "run a balance check on {card_id} | get a balance reading for {card_id} | check the balance of {card_id}",
            "It has ${card_balance}.",
        ),
        Question(
            "get_booking_history",
            "bring up all my reservations | give me every flight I have booked | list my bookings | What flights have I"
            " booked?",
            _bookings,
            "What trips do I have lined up? | Where am I due to fly? | Remind me of my travel plans.",
        ),
        Question(
            "get_all_credit_cards",
            "bring up the cards I have on file | show my saved cards | list my credit cards | Which cards have I"
            " registered?",
            lambda result: f"You have {spoken(list(result['credit_card_list']))}.",
            "What can I pay for trips with? | How could I pay on the travel site? | What ways to pay do I have saved?",
        ),
        Question(
            "compute_exchange_rate",
            "turn {value} {currencies} at the travel site's rate | change {value} {currencies} at the going rate"
            " | convert {value} {currencies} at today's rate",
            "That is {exchanged_value} {target_currency}.",
            takes={"currencies": "currencies"},
        ),
        Question(
            "contact_customer_support",
            "write to the travel agency about {booking_id} with {message} | raise {booking_id} with the"
            " airline's support, saying {message} | contact travel support about {booking_id} with {message}",
            "Support has your message about booking {booking_id}.",
            takes={"message": "text"},
        ),
        Question(
            "verify_traveler_information",
            "confirm that the travel site accepts {traveller} | run a traveller check on {traveller} | verify the"
            " traveller {traveller}",
            lambda result: "The details are verified." if result["verification_status"] else "The check failed.",
            takes={"traveller": "traveller"},
        ),
        Question(
            "get_nearest_airport_by_city",
            "tell me which airport serves {location} | find the closest airport to {location} | Which airport is"
            " nearest to {location}?",
            "It is {nearest_airport}.",
            "Where would I land for {location}? | Where do I fly to if I'm visiting {location}? | What should be on my"
            " luggage tag for {location}?",
            takes={"location": "destination_town"},
        ),
        Question(
            "list_all_airports",
            "name every airport the travel site covers | give me all the airports on offer | list all the available"
            " airports | Which airports can I book?",
            "They are {result}.",
        ),
        Question(
            "get_budget_fiscal_year",
            "tell me which fiscal year the travel budget is in | find the financial year of my travel budget | What is"
            " the fiscal year of the travel budget?",
            "It is {budget_fiscal_year}.",
        ),
        Question(
            "travel_get_login_status",
            "check whether I'm signed in to the travel site | see if my travel session is active | Am I logged in to"
            " the travel system? | tell me if I am logged in for travel",
            lambda result: f"You are {'' if result['status'] else 'not '}logged in.",
        ),
    ),
)
