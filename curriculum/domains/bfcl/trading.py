"""BFCL's brokerage, described for the generator."""

from random import Random
from typing import Any

from ...storage import Json
from ..domain import Domain, Kind, Lookup, Prerequisite, Question, Request, Said, between, one_of, spoken
from ..pools import FIRST_NAMES, day_in, handle, password
from .simulator import BfclToolkit

# Only companies whose symbols nobody knows, so that looking one up is really needed.
COMPANIES = ("Alpha Tech", "Omega Industries", "Quasar Ltd.", "Neptune Systems", "Synex Solutions")
SYMBOLS = ("AAPL", "GOOG", "TSLA", "MSFT", "NVDA", "ALPH", "OMEG", "QUAS", "NEPT", "SYNX", "ZETA")


def _price(_: Any, rng: Random) -> float:
    """All in one band, so that no order is far from the market."""
    return rng.randint(14000, 18000) / 100


def new_state(rng: Random) -> Json:
    ids = sorted(rng.sample(range(10000, 90000), 4))
    stocks = {}
    for symbol in SYMBOLS:
        price, change = _price(None, rng), rng.randint(-400, 400) / 100
        stocks[symbol] = {"price": price, "percent_change": change, "MA(5)": round(price - change, 2)}
    orders = {
        str(id): {
            "id": id,
            "order_type": rng.choice(("Buy", "Sell")),
            "symbol": symbol,
            "price": _price(None, rng),
            "amount": rng.randint(11, 90),
            "status": rng.choice(("Open", "Pending", "Pending", "Completed")),
        }
        for id, symbol in zip(ids, rng.sample(SYMBOLS, 4), strict=True)
    }
    days = sorted(day_in(2024, rng).value for _ in range(3))
    return {
        "orders": orders,
        "account_info": {"account_id": rng.randint(100000, 999999), "balance": float(rng.randint(90000, 400000))},
        "authenticated": rng.random() < 0.6,
        "market_status": "Open",
        "order_counter": ids[-1] + 1,
        "stocks": stocks,
        "watch_list": rng.sample(SYMBOLS, rng.randint(2, 4)),
        "transaction_history": [
            {"type": "deposit", "amount": 50 * rng.randint(4, 99), "timestamp": f"{day} 09:30:00"} for day in days
        ],
        "random_seed": rng.randrange(10**6),
    }


def _stocks(api: Any, rng: Random) -> Said:
    symbols = rng.sample(list(api.stocks), min(3, len(api.stocks)))
    return Said(symbols, spoken(symbols))


def _period(_: Any, rng: Random) -> Said:
    start, end = sorted(day_in(2024, rng) for _ in range(2))
    return Said({"start_date": start.value, "end_date": end.value}, f"from {start.words} to {end.words}")


def _order(side: str, phrases: str, hints: str) -> Request:
    reply = "That is order {order_id}, for {amount} {symbol} at ${price}. | Order {order_id} is placed at ${price}."
    return Request(
        "place_order",
        phrases,
        reply,
        hints,
        takes={"amount": "shares"},
        fixed={"order_type": side},
        gives={"order_id": "order_id"},
    )


DOMAIN = Domain(
    name="TradingBot",
    toolkit=BfclToolkit("TradingBot"),
    new_state=new_state,
    kinds={
        "login": Kind(
            lambda _, rng: {"username": handle(rng.choice(FIRST_NAMES), rng), "password": password(rng)},
            told='My login at the broker is "{0[username]}", password "{0[password]}". | For the broker, use'
            ' "{0[username]}" and the password "{0[password]}". | My trading username is "{0[username]}" and my'
            ' password is "{0[password]}". | Trading account: "{0[username]}", password "{0[password]}".',
        ),
        "company": Kind(one_of(*COMPANIES)),
        "symbol": Kind(lambda api, rng: rng.choice(list(api.stocks)), noun="stock"),
        "stocks": Kind(_stocks),
        "order_id": Kind(lambda api, rng: rng.choice(list(api.orders)), "order {0}", "order"),
        "price": Kind(_price, "${0:.2f} a share"),
        "shares": Kind(between(11, 95)),
        "money": Kind(between(150, 9000, 50), "${0:,}"),
        "min_price": Kind(between(140, 155), "${0}"),
        "max_price": Kind(between(165, 180), "${0}"),
        "threshold": Kind(one_of(0.5, 1.5, 2.5), "{0}%"),
        "sector": Kind(one_of("Technology", "Automobile")),
        "period": Kind(_period),
    },
    lookups=(
        Lookup("get_symbol_by_name", "symbol", "{name} stock", takes={"name": "company"}),
        Lookup(
            "get_order_details",
            "symbol",
            "the stock traded in {order_id} | the stock that {order_id} is for | the stock in {order_id}",
        ),
        Lookup(
            "get_watchlist",
            "symbol",
            "the stock that comes {which} on my watchlist | the {which} entry of my watchlist | the {which} stock on my"
            " watchlist",
            among=lambda result: [("first", result["watchlist"][0]), ("last", result["watchlist"][-1])],
        ),
        Lookup(
            "get_order_history",
            "order_id",
            "the {which}-numbered order in my history | my order with the {which} ID | my {which}-numbered order",
            among=lambda result: [("lowest", min(result["history"])), ("highest", max(result["history"]))],
        ),
        Lookup(
            "get_stock_info",
            "price",
            "the going rate | today's price | its current price | the market price",
            shares=["symbol"],
        ),
        Lookup(
            "get_watchlist",
            "stocks",
            "the stocks I am watching | everything on my watchlist | the stocks on my watchlist",
            "watchlist",
        ),
        Lookup(
            "get_available_stocks",
            "stocks",
            "the stocks of the {sector} sector | all {sector} stocks | the stocks in the {sector} sector",
            "stock_list",
        ),
        Lookup(
            "get_stock_info",
            "number",
            "the share price of {symbol} | today's price for {symbol} | the current price of {symbol}",
            "price",
        ),
        Lookup(
            "get_account_info",
            "number",
            "the cash in my trading account | the balance at my broker | my trading balance",
            "balance",
        ),
    ),
    requests=(
        _order(
            "Buy",
            "purchase {amount} shares of {symbol} at {price} | put in a bid for {amount} shares of {symbol} at {price}"
            " | buy {amount} shares of {symbol} at {price} | get me {amount} shares of {symbol} at {price}",
            "I want in on {symbol}: {amount} shares at {price}. | I'm bullish on {symbol}, so pick up {amount} at"
            " {price}. | I'd like to own {amount} more of {symbol}, at {price}.",
        ),
        _order(
            "Sell",
            "offload {amount} shares of {symbol} at {price} | put {amount} shares of {symbol} up for sale at {price}"
            " | sell {amount} shares of {symbol} at {price} | unload {amount} shares of {symbol} at {price}",
            "I want out of {symbol}: {amount} shares at {price}. | I've gone off {symbol}, so part with {amount}"
            " shares at {price}. | I'd like to own {amount} fewer of {symbol}, at {price}.",
        ),
        Request(
            "cancel_order",
            "have {order_id} cancelled | revoke {order_id} | cancel {order_id} | call off {order_id}",
            "Order {order_id} is cancelled.",
            "I've changed my mind about {order_id}; it mustn't go through. | {order_id} was a mistake. Stop it."
            " | Pull the plug on {order_id}.",
        ),
        Request(
            "add_to_watchlist",
            "put {stock} on my watchlist | include {stock} in my watchlist | add {stock} to my watchlist | start"
            " watching {stock}",
            "You are watching {watchlist}.",
            "I want to keep an eye on {stock} from now on. | Put {stock} on my radar. | {stock} is worth following from"
            " here on.",
            takes={"stock": "symbol"},
        ),
        Request(
            "remove_stock_from_watchlist",
            "take {symbol} off my watchlist | strike {symbol} from my watchlist | remove {symbol} from my watchlist"
            " | stop watching {symbol}",
            "{symbol} is off your watchlist.",
            "I no longer want to keep an eye on {symbol}. | {symbol} can drop off my radar. | {symbol} isn't worth"
            " following any more.",
        ),
        Request(
            "fund_account",
            "pay {amount} into my trading account | top up my trading account by {amount} | deposit {amount} in my"
            " trading account | add {amount} to my balance at the broker",
            "Your balance is ${new_balance}.",
            "I need {amount} more to invest with. Move it in. | My buying power should go up by {amount}. | Give me"
            " another {amount} to play the market with.",
            takes={"amount": "money"},
        ),
        Request(
            "withdraw_funds",
            "take {amount} out of my trading account | draw {amount} from my trading account | withdraw {amount} from"
            " my trading account | cash out {amount} from the broker",
            "Your balance is ${new_balance}.",
            "I need {amount} of my cash back from the broker. | {amount} of what the broker holds is needed at home."
            " | I want {amount} of my trading cash back in my pocket.",
            takes={"amount": "money"},
        ),
        Question(
            "get_stock_info",
            "get me a quote for {symbol} | give me the latest figures on {symbol} | What is {symbol} trading at? | look"
            " up the price of {symbol}",
            "{symbol} is at ${price}, a change of {percent_change}%.",
            "How is {symbol} doing today? | Is {symbol} having a good day? | What's happening with {symbol}?",
        ),
        Question(
            "get_order_details",
            "bring up {order_id} | give me the particulars of {order_id} | show me the details of {order_id} | What is"
            " the status of {order_id}?",
            "It is a {order_type} of {amount} {symbol} at ${price}, and is {status}.",
            "Did {order_id} go through? | Remind me what {order_id} was. | Where do things stand with {order_id}?",
        ),
        Question(
            "get_account_info",
            "tell me my balance at the broker | bring up my trading account | What is my trading balance? | show my"
            " trading account details",
            "Account {account_id} holds ${balance}.",
            "How much do I have to invest? | What can I afford to put in the market? | How much cash is sitting with"
            " the broker?",
        ),
        Question(
            "get_watchlist",
            "read out my watchlist | bring up my watchlist | What is on my watchlist? | show me the stocks I am"
            " watching",
            "You are watching {watchlist}.",
            "What am I keeping an eye on in the market? | Which tickers are on my radar? | Which companies am I"
            " following?",
        ),
        Question(
            "get_order_history",
            "give me the IDs of all my stock orders | read out my order numbers at the broker | list the IDs in my"
            " order history",
            "Your orders are {history}.",
        ),
        Question(
            "get_transaction_history",
            "bring up my deposits and withdrawals {period} | give me my trading account statement {period} | show my"
            " transactions {period}",
            lambda result: f"The amounts are {spoken([row['amount'] for row in result['transaction_history']])}.",
            takes={"period": "period"},
        ),
        Question(
            "get_available_stocks",
            "name the {sector} stocks on offer | tell me what I can trade in the {sector} sector | Which stocks are in"
            " the {sector} sector? | list the available {sector} stocks",
            "They are {stock_list}.",
        ),
        Question(
            "filter_stocks_by_price",
            "screen {stocks} for prices from {min_price} to {max_price} | narrow {stocks} down to those between"
            " {min_price} and {max_price} | filter {stocks} to those costing {min_price} to {max_price}",
            "In that range: {filtered_stocks}.",
        ),
        Question(
            "notify_price_change",
            "alert me if any of {stocks} moved by {threshold} or more | flag any move of at least {threshold} among"
            " {stocks} | notify me of price changes of {threshold} or more in {stocks}",
            "{notification}",
        ),
        Question(
            "get_current_time",
            "tell me the time by the broker's clock | read the exchange's clock | What time is it on the trading"
            " system? | check the time at the exchange",
            "It is {current_time}.",
        ),
        Question(
            "trading_get_login_status",
            "check whether I'm signed in at the broker | see if my trading session is active | Am I logged in to the"
            " trading system? | tell me if I am logged in for trading",
            lambda result: f"You are {'' if result['status'] else 'not '}logged in.",
        ),
        Request(
            "trading_logout",
            "sign me out at the broker | end my trading session | log me out of the trading system | log me off the"
            " trading account",
            "You are logged out.",
            final=True,
        ),
    ),
    prerequisites=(
        Prerequisite(
            "trading_login",
            [
                *("place_order", "withdraw_funds", "fund_account", "get_account_info", "get_watchlist"),
                *("remove_stock_from_watchlist", "get_order_history", "get_transaction_history"),
            ],
            lambda api, _: api.authenticated,
            takes={"login": "login"},
        ),
    ),
)
