"""An online shop: customers, their orders and parcels, product search, carts and checkout."""

from random import Random
from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from ..storage import Json
from .domain import Domain, Kind, Lookup, Question, Request, between, field_of, id_maker, key_of, listed
from .pools import FIRST_NAMES, LAST_NAMES, STREETS
from .toolkit import ToolError, Toolkit, find

ITEMS = ("chair", "table", "bed", "rug", "clock", "book", "hat", "coat", "phone", "bag", "cup", "shirt")
COLORS = ("red", "blue", "green", "black", "white", "yellow")
CITIES = ("Paris", "Berlin", "Madrid", "Rome", "Oslo", "Vienna", "Dublin", "Lisbon", "Prague", "Boston")
COUPON_WORDS = ("SAVE", "SPRING", "WINTER", "HELLO", "GIFT")

toolkit = Toolkit(tables=("customers", "orders", "payments", "parcels", "products", "carts", "coupons"))


class Address(TypedDict):
    street: str
    city: str


@toolkit.tool
def find_customer(state: Json, name: str) -> Json:
    """Find a customer by full name."""
    for customer_id, customer in state["customers"].items():
        if customer["name"].casefold() == name.strip().casefold():
            return {"customer_id": customer_id}
    raise ToolError(f"no customer is named {name}")


@toolkit.tool
def get_address(state: Json, customer_id: str) -> Json:
    """Get a customer's home address."""
    return {"address": find(state, "customers", customer_id)["address"]}


@toolkit.tool
def list_orders(state: Json, customer_id: str) -> Json:
    """List a customer's orders."""
    order_ids = find(state, "customers", customer_id)["orders"]
    return {"orders": [{"item": state["orders"][key]["item"], "order_id": key} for key in order_ids]}


@toolkit.tool
def get_order(state: Json, order_id: str) -> Json:
    """Get an order's payment and parcel."""
    order = find(state, "orders", order_id)
    return {"payment_id": order["payment_id"], "parcel_id": order["parcel_id"]}


def _pending_order(state: Json, order_id: str) -> Json:
    order = find(state, "orders", order_id)
    if order["status"] != "pending":
        raise ToolError(f"the order is {order['status']}")
    return order


@toolkit.tool
def cancel_order(state: Json, order_id: str) -> Json:
    """Cancel a pending order."""
    _pending_order(state, order_id)["status"] = "cancelled"
    return {"status": "cancelled"}


@toolkit.tool
def redirect_order(state: Json, order_id: str, address: Address) -> Json:
    """Send a pending order to another address."""
    _pending_order(state, order_id)["address"] = address
    return {"status": "redirected"}


@toolkit.tool
def track_parcel(state: Json, parcel_id: str) -> Json:
    """Say where a parcel is."""
    return find(state, "parcels", parcel_id)


@toolkit.tool
def refund_payment(state: Json, payment_id: str) -> Json:
    """Refund a payment in full."""
    payment = find(state, "payments", payment_id)
    if payment["refunded"]:
        raise ToolError("the payment is already refunded")
    payment["refunded"] = True
    return {"refunded": payment["amount"]}


@toolkit.tool
def search_products(state: Json, item: str) -> Json:
    """Search products by type of item."""
    wanted = {word.removesuffix("s") for word in item.casefold().split()}
    found = [(key, product) for key, product in state["products"].items() if product["item"] in wanted]
    return {"products": [{"color": product["color"], "product_id": key} for key, product in found]}


@toolkit.tool
def check_stock(state: Json, product_id: str) -> Json:
    """Count a product's stock."""
    return {"stock": find(state, "products", product_id)["stock"]}


@toolkit.tool
def get_cart(state: Json, customer_id: str) -> Json:
    """Get a customer's cart."""
    return {"cart_id": find(state, "customers", customer_id)["cart_id"]}


def _open_cart(state: Json, cart_id: str) -> Json:
    cart = find(state, "carts", cart_id)
    if cart["ship_to"]:
        raise ToolError("the cart is already checked out")
    return cart


@toolkit.tool
def add_to_cart(state: Json, cart_id: str, product_id: str, quantity: Annotated[int, Field(ge=1)]) -> Json:
    """Add a product to a cart."""
    lines = _open_cart(state, cart_id)["lines"]
    if quantity > find(state, "products", product_id)["stock"]:
        raise ToolError("not enough stock")
    lines[product_id] = lines.get(product_id, 0) + quantity
    return {"status": "added"}


@toolkit.tool
def apply_coupon(state: Json, cart_id: str, code: str) -> Json:
    """Apply a coupon to a cart."""
    cart, coupon = _open_cart(state, cart_id), find(state, "coupons", code)
    cart["coupon"] = code
    return {"percent_off": coupon["percent_off"]}


@toolkit.tool
def checkout(state: Json, cart_id: str, address: Address) -> Json:
    """Buy a cart and ship it to an address."""
    _open_cart(state, cart_id)["ship_to"] = address
    return {"status": "ordered"}


def _new_address(rng: Random) -> Address:
    return {"street": f"{rng.randint(21, 99)} {rng.choice(STREETS)} Street", "city": rng.choice(CITIES)}


def new_state(rng: Random) -> Json:
    new_id = id_maker(rng)
    # Stock counts and delivery dates differ within a state, so that asking about the wrong thing gives a wrong result.
    stocks, days = iter(rng.sample(range(100, 500), 12)), iter(rng.sample(range(10, 29), 12))
    products = {
        new_id("P"): {"item": item, "color": color, "stock": next(stocks)}
        for item in rng.sample(ITEMS, 4)
        for color in rng.sample(COLORS, rng.randint(2, 3))
    }
    coupons = {
        f"{word}{rng.randint(10, 99)}": {"percent_off": 5 * rng.randint(2, 4)} for word in rng.sample(COUPON_WORDS, 3)
    }
    customers, orders, payments, parcels, carts = {}, {}, {}, {}, {}
    for first, last in zip(rng.sample(FIRST_NAMES, 4), rng.sample(LAST_NAMES, 4), strict=True):
        customer = {"name": f"{first} {last}", "address": _new_address(rng), "cart_id": new_id("K"), "orders": []}
        customers[new_id("C")] = customer
        carts[customer["cart_id"]] = {"lines": {rng.choice(list(products)): 1}, "coupon": None, "ship_to": None}
        for item in rng.sample(ITEMS, rng.randint(2, 3)):
            order_id, payment_id, parcel_id = new_id("R"), new_id("M"), new_id("T")
            customer["orders"].append(order_id)
            orders[order_id] = {
                "item": item,
                "status": rng.choice(("pending", "pending", "shipped")),
                "address": dict(customer["address"]),
                "payment_id": payment_id,
                "parcel_id": parcel_id,
            }
            payments[payment_id] = {"amount": rng.randint(20, 99), "refunded": False}
            parcels[parcel_id] = {"depot": rng.choice(CITIES), "due": f"May {next(days)}"}
    return {
        "customers": customers,
        "orders": orders,
        "payments": payments,
        "parcels": parcels,
        "products": products,
        "carts": carts,
        "coupons": coupons,
    }


SHOP = Domain(
    name="shop",
    toolkit=toolkit,
    new_state=new_state,
    menus=(
        (
            "find_customer",
            "list_orders",
            "get_order",
            "cancel_order",
            "redirect_order",
            "track_parcel",
            "refund_payment",
        ),
        (
            "find_customer",
            "get_address",
            "get_cart",
            "search_products",
            "check_stock",
            "add_to_cart",
            "apply_coupon",
            "checkout",
        ),
    ),
    kinds={
        "name": Kind(field_of("customers", "name")),
        "customer_id": Kind(key_of("customers"), "customer {0}", "customer"),
        "order_id": Kind(key_of("orders"), "order {0}", "order"),
        "payment_id": Kind(key_of("payments"), "payment {0}", "payment"),
        "parcel_id": Kind(key_of("parcels"), "parcel {0}", "parcel"),
        "address": Kind(lambda _, rng: _new_address(rng), "{0[street]}, {0[city]}"),
        "item": Kind(field_of("products", "item")),
        "product_id": Kind(key_of("products"), "product {0}", "product"),
        "cart_id": Kind(key_of("carts"), "cart {0}", "cart"),
        "quantity": Kind(between(2, 9)),
        "code": Kind(key_of("coupons"), "coupon {0}", "coupon"),
    },
    lookups=(
        Lookup("find_customer", "customer_id", "{name}"),
        Lookup(
            "list_orders",
            "order_id",
            "the {which} order made by {customer_id} | the {which} order belonging to {customer_id}"
            " | the {which} order of {customer_id} | the {which} order placed by {customer_id}",
            among=listed("orders", "item", "order_id"),
        ),
        Lookup(
            "get_order",
            "payment_id",
            "the payment on {order_id} | the payment made for {order_id} | the payment for {order_id}"
            " | the payment that covers {order_id}",
        ),
        Lookup(
            "get_order",
            "parcel_id",
            "the parcel with {order_id} | the parcel that holds {order_id} | the parcel for {order_id}"
            " | the parcel carrying {order_id}",
        ),
        Lookup(
            "get_address",
            "address",
            "the address of {customer_id} | the address on file for {customer_id} | the home of {customer_id}"
            " | the home address of {customer_id}",
        ),
        Lookup("search_products", "product_id", "the {which} {item}", among=listed("products", "color", "product_id")),
        Lookup(
            "get_cart",
            "cart_id",
            "the cart held by {customer_id} | the cart belonging to {customer_id} | the cart of {customer_id}"
            " | the cart opened by {customer_id}",
        ),
    ),
    requests=(
        Request(
            "cancel_order",
            "have {order_id} cancelled | get {order_id} cancelled | cancel {order_id} | call off {order_id}"
            " | put in a cancellation for {order_id}",
            "Order {order_id} is {status}.",
            "The buyer no longer wants {order_id}; just stop it going out. | {order_id} was a mistake and must not"
            " ship. | Nobody wants {order_id} any more, so scrap it. | Pull the plug on {order_id}.",
        ),
        Request(
            "redirect_order",
            "reroute {order_id} to {address} | have {order_id} sent to {address} | redirect {order_id} to {address}"
            " | send {order_id} to {address} instead | switch {order_id} over to {address}",
            "It now goes to {address[city]}.",
            "{order_id} should end up at {address}, not where it is headed. | The right place for {order_id} is"
            " {address}. | {order_id} needs to arrive at {address} now.",
        ),
        Question(
            "track_parcel",
            "tell me where {parcel_id} is | find out where {parcel_id} is | track {parcel_id} | Where is {parcel_id}?"
            " | locate {parcel_id}",
            "It is in {depot}, due {due}.",
            "Any news of {parcel_id}? | {parcel_id} still hasn't turned up. What's going on? | When will {parcel_id}"
            " arrive? | How far has {parcel_id} got?",
        ),
        Request(
            "refund_payment",
            "have {payment_id} refunded | reimburse {payment_id} | refund {payment_id} | give back {payment_id}"
            " | issue a refund of {payment_id}",
            "I refunded ${refunded}.",
            "We shouldn't have taken {payment_id}. Put that right. | The buyer should get the money from {payment_id}"
            " back. | {payment_id} was charged in error, so undo it.",
        ),
        Question(
            "check_stock",
            "tell me how many of {product_id} we have | count the stock of {product_id} | check the stock of"
            " {product_id} | How many of {product_id} are left? | look up the units left of {product_id}",
            "There are {stock}.",
            "How well supplied are we with {product_id}? | What's in the warehouse for {product_id}? | What's on the"
            " shelf for {product_id}?",
        ),
        Request(
            "add_to_cart",
            "put {quantity} more of {product_id} in {cart_id} | place {quantity} of {product_id} in {cart_id}"
            " | add to {cart_id}: {quantity} of {product_id} | In {cart_id}, put {quantity} of {product_id}."
            " | add {quantity} of {product_id} to {cart_id}",
            "I added {quantity} to {cart_id}.",
            "The buyer wants {quantity} more of {product_id} in {cart_id}. | {cart_id} needs {quantity} more of"
            " {product_id}. | Pop {quantity} of {product_id} into {cart_id}.",
        ),
        Request(
            "apply_coupon",
            "put {code} on {cart_id} | enter {code} for {cart_id} | apply {code} to {cart_id} | use {code} on"
            " {cart_id} | redeem {code} against {cart_id}",
            "That is {percent_off}% off.",
            "Make {cart_id} cheaper with {code}. | Let {cart_id} benefit from {code}. | Honour {code} for {cart_id}.",
        ),
        Request(
            "checkout",
            "purchase {cart_id} and ship it to {address} | pay for {cart_id}, with delivery to {address} | check out"
            " {cart_id} and ship it to {address} | buy {cart_id}, for delivery to {address} | complete the sale of"
            " {cart_id}, going to {address}",
            "It is {status} for {address[city]}.",
            "Ring up {cart_id} and get it to {address}. | Take {cart_id} to the till; it goes to {address}."
            " | We're done with {cart_id}; get it on its way to {address}.",
        ),
    ),
)
