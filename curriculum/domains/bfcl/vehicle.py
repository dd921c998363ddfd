"""BFCL's car, described for the generator. Its two tools that answer at random are left out."""

from random import Random
from typing import Any

from ...storage import Json
from ..domain import Domain, Kind, Lookup, Prerequisite, Question, Request, Said, between, one_of, spoken
from ..pools import STREETS, any_text
from .simulator import BfclToolkit

DOORS = ("driver", "passenger", "rear_left", "rear_right")
TIRES = ("frontLeft", "frontRight", "rearLeft", "rearRight")
TANK_GALLONS = 50
# The simulator knows the distance between about half of the pairs of these.
ZIP_CODES = {"Rivermist": "83214", "Stonebrook": "74532", "Silverpine": "62947", "Oakendale": "47329"} | {
    "Maplecrest": "56108",
    "Willowbend": "52013",
}
GAUGES = {"fuel": "fuel level", "battery": "battery voltage", "doors": "door locks", "climate": "climate settings"} | {
    "headlights": "headlights",
    "parkingBrake": "parking brake",
    "engine": "engine",
}


def new_state(rng: Random) -> Json:
    return {
        "fuelLevel": rng.randint(12, 60) / 2,
        "batteryVoltage": rng.randint(118, 132) / 10,
        "engineState": rng.choice(("stopped", "stopped", "running")),
        "doorStatus": {door: rng.choice(("locked", "unlocked")) for door in DOORS},
        "acTemperature": float(rng.randint(16, 28)),
        "fanSpeed": rng.randrange(20, 90, 5),
        "humidityLevel": float(rng.randint(31, 69)),
        "headLightStatus": rng.choice(("on", "off")),
        "parkingBrakeStatus": rng.choice(("engaged", "released")),
    } | {f"{tire}TirePressure": rng.randint(56, 72) / 2 for tire in TIRES}


def _doors(_: Any, rng: Random) -> Said:
    doors = sorted(rng.sample(DOORS, rng.choice((1, 2, 4))))
    names = spoken(doors).replace("_", " ")
    return Said(doors, {1: f"the {names} door", 2: f"the {names} doors", 4: "all the doors"}[len(doors)])


def _address(_: Any, rng: Random) -> str:
    return f"{rng.randint(100, 999)} {rng.choice(STREETS)} Street, {rng.choice(list(ZIP_CODES))}, CA"


def _gauge(_: Any, rng: Random) -> Said:
    return Said(*rng.choice(list(GAUGES.items())))


def _log_lines(state: Any, rng: Random) -> Said:
    line = any_text(state, rng)
    return Said([line], f'"{line}"')


DOMAIN = Domain(
    name="VehicleControlAPI",
    toolkit=BfclToolkit("VehicleControlAPI"),
    new_state=new_state,
    kinds={
        "door": Kind(_doors),
        "fuelAmount": Kind(between(3, 18), "{0} gallons"),
        "temperature": Kind(between(16, 27), "{0} degrees Celsius"),
        "fanSpeed": Kind(between(30, 95, 5)),
        "climate_mode": Kind(one_of("auto", "cool", "heat", "defrost")),
        "speed": Kind(between(35, 80, 5), "{0} mph"),
        "distanceToNextVehicle": Kind(between(90, 200, 10), "{0} metres"),
        "pedalPosition": Kind(lambda _, rng: rng.choice((Said(0.5, "halfway"), Said(0.25, "a quarter of the way")))),
        "destination": Kind(_address, '"{0}"', "destination"),
        "city": Kind(one_of(*ZIP_CODES)),
        "zipcode": Kind(one_of(*ZIP_CODES.values()), "zip code {0}", "town"),
        "distance": Kind(between(110, 900, 10), "{0} miles"),
        "liter": Kind(between(11, 95), "{0} litres"),
        "gallon": Kind(between(11, 45), "{0} gallons"),
        "option": Kind(_gauge),
        "messages": Kind(_log_lines),
    },
    lookups=(
        Lookup("get_zipcode_based_on_city", "zipcode", "{city}"),
        Lookup(
            "find_nearest_tire_shop",
            "destination",
            "the closest tire shop | the tire shop that is least far off | the nearest tire shop | the nearest place"
            " that sells tires",
            "shopLocation",
        ),
        Lookup(
            "displayCarStatus",
            "fuelAmount",
            "as much fuel as it has room for | enough fuel to reach the brim | whatever fuel it takes to be full",
            lambda result: TANK_GALLONS - result["fuelLevel"],
            fixed={"option": "fuel"},
        ),
    ),
    requests=(
        Request(
            "startEngine",
            "fire up the engine and leave the controls as they then are | get the engine running, and touch nothing"
            " once it is | start the engine, leaving everything as it is afterwards | start the car and then hold"
            " everything as it is",
            "The engine is running. | It is running, with {fuelLevel} gallons in the tank.",
            "Let's hear that motor. Once it runs, leave every control where it is. | Bring the car to life, and change"
            " nothing after that. | Turn the key for me, then keep everything as it is.",
            fixed={"ignitionMode": "START"},
        ),
        Request(
            "setCruiseControl",
            "have the car cruise at {speed}, staying {distanceToNextVehicle} behind the one ahead | engage cruise"
            " control at {speed} with a gap of {distanceToNextVehicle} | set the cruise control to {speed}, keeping"
            " {distanceToNextVehicle} from the next car",
            "Cruise control is holding {speed} mph.",
            "My foot is tired. Hold {speed} for me, {distanceToNextVehicle} behind the traffic. | Keep us at a steady"
            " {speed}, with {distanceToNextVehicle} of room ahead. | You take over the pace: {speed}, and stay"
            " {distanceToNextVehicle} back.",
            fixed={"activate": True},
            when=lambda car, _: car.brakePedalStatus == car.parkingBrakeStatus == "released",
        ),
        Request(
            "lockDoors",
            "secure {door} | have {door} locked | lock {door} | make sure of the lock on {door}",
            "Done: {door} locked.",
            "Nobody should be able to open {door} from outside. | Make {door} safe from strangers. | No"
            " thief should get past {door}.",
            fixed={"unlock": False},
        ),
        Request(
            "lockDoors",
            "release the lock on {door} | have {door} unlocked | unlock {door} | take the lock off {door}",
            "Done: {door} unlocked.",
            "Someone needs to get in by {door}. | My friends can't open {door}. Let them in. | It should be possible to"
            " open {door} from outside.",
            fixed={"unlock": True},
        ),
        Request(
            "fillFuelTank",
            "fill the tank with {fuelAmount} | pump in {fuelAmount} | put {fuelAmount} in the tank | add {fuelAmount}"
            " to the tank",
            "The tank holds {fuelLevel} gallons.",
            "The car is thirsty. Give it {fuelAmount}. | While we're at the pump, the car could take {fuelAmount}."
            " | Feed the car {fuelAmount}.",
        ),
        Request(
            "adjustClimateControl",
            "bring the cabin to {temperature} in {mode} mode, with the fan at {fanSpeed} | put the air conditioning on"
            " {mode} at {temperature}, fan speed {fanSpeed} | set the climate to {temperature}, fan {fanSpeed}, mode"
            " {mode}",
            "It is set to {temperature} degrees on {mode}.",
            "I'm not comfortable in here. I'd like {temperature} on {mode}, blowing at {fanSpeed}. | {temperature}"
            " would feel better, on {mode} and blowing at {fanSpeed}. | The air in here should be {temperature}, on"
            " {mode}, at strength {fanSpeed}.",
            takes={"mode": "climate_mode"},
        ),
        Request(
            "setHeadlights",
            "switch the headlights on | get the car's lights on | turn on the headlights | put the lights on",
            "The headlights are on.",
            "It's too dark to see the road. Light it up. | Night has fallen and we're driving blind. | I can't see a"
            " thing ahead in this tunnel.",
            fixed={"mode": "on"},
        ),
        Request(
            "setHeadlights",
            "switch the headlights off | get the car's lights off | turn off the headlights | kill the lights",
            "The headlights are off.",
            "It's broad daylight and we're still shining. Stop that. | Our beams are dazzling the neighbours; go dark."
            " | The sun is up, so we needn't light the road.",
            fixed={"mode": "off"},
        ),
        Request(
            "activateParkingBrake",
            "put the handbrake on | apply the parking brake | engage the parking brake | set the handbrake",
            "The parking brake is engaged.",
            "We're on a hill, and the car mustn't roll when I step out. | Make sure it can't roll away while I'm gone."
            " | I'm leaving it on a slope, so it has to stay put.",
            fixed={"mode": "engage"},
        ),
        Request(
            "activateParkingBrake",
            "take the handbrake off | disengage the parking brake | release the parking brake | let the handbrake go",
            "The parking brake is released.",
            fixed={"mode": "release"},
        ),
        Request(
            "pressBrakePedal",
            "push the brake pedal {pedalPosition} down | hold the foot brake {pedalPosition} down | press the brake"
            " pedal {pedalPosition}",
            "The pedal is pressed with {brakePedalForce} newtons.",
        ),
        Request(
            "releaseBrakePedal",
            "let go of the brake pedal | come off the foot brake | release the brake pedal | lift off the brake pedal",
            "The pedal is released.",
        ),
        Request(
            "set_navigation",
            "plot a route to {destination} | point the satnav at {destination} | navigate to {destination} | give me"
            " directions to {destination}",
            "We are heading for {destination}.",
            "Get me to {destination}. | Take me to {destination}. | Next stop: {destination}.",
        ),
        Question(
            "estimate_distance",
            "find the distance between {cityA} and {cityB} | tell me how far {cityA} is from {cityB} | How far is it"
            " from {cityA} to {cityB}? | estimate the distance from {cityA} to {cityB}",
            "It is {distance} km.",
            "Is it a long haul from {cityA} to {cityB}? | How much road lies between {cityA} and {cityB}? | How big a"
            " trip is {cityA} to {cityB}?",
            takes={"cityA": "zipcode", "cityB": "zipcode"},
        ),
        Question(
            "estimate_drive_feasibility_by_mileage",
            "check whether the fuel will last {distance} | find out if we have the range for {distance} | Can I drive"
            " {distance} on this fuel? | see if the car can cover {distance}",
            lambda result: "Yes, there is enough fuel." if result["canDrive"] else "No, there is not enough fuel.",
            "Will we make it {distance} without stopping? | Would {distance} leave us stranded? | Is {distance} too far"
            " for what we have left?",
        ),
        Question(
            "displayCarStatus",
            "give me a reading of the {option} | report on the {option} | check the {option} | What is the state of the"
            " {option}?",
            lambda result: f"The car reports {spoken(list(result.values()))}.",
        ),
        Question(
            "check_tire_pressure",
            "give me a reading of the tires | tell me the air pressure in the tires | check the tire pressure | How are"
            " the tire pressures?",
            "The front tires are at {frontLeftTirePressure} and {frontRightTirePressure} psi, and the rear at"
            " {rearLeftTirePressure} and {rearRightTirePressure}.",
            "Do the wheels need air? | The ride feels soft. Is anything going flat? | Are we properly inflated all"
            " round?",
        ),
        Question(
            "find_nearest_tire_shop",
            "tell me where the closest tire shop is | locate a tire shop close by | Where is the nearest tire shop?",
            "It is at {shopLocation}.",
            gives={"destination": "shopLocation"},
        ),
        Question(
            "get_zipcode_based_on_city",
            "tell me the postal code of {city} | look up the zip for {city} | What is the zip code of {city}?",
            "It is {zipcode}.",
            gives={"zipcode": "zipcode"},
        ),
        Question(
            "liter_to_gallon",
            "have the car turn {liter} into gallons | convert {liter} to gallons with the car's tools | use the car's"
            " converter to give {liter} in gallons",
            "That is {gallon} gallons.",
        ),
        Question(
            "gallon_to_liter",
            "have the car turn {gallon} into litres | convert {gallon} to litres with the car's tools | use the car's"
            " converter to give {gallon} in litres",
            "That is {liter} litres.",
        ),
        Question(
            "display_log",
            "put {messages} up on the car's log display | have the dashboard log show {messages} | display {messages}"
            " in the car's log",
            "The log shows: {log}.",
        ),
    ),
    prerequisites=(
        Prerequisite(
            "lockDoors",
            ["startEngine"],
            lambda car, _: not car.remainingUnlockedDoors,
            fixed={"unlock": False, "door": list(DOORS)},
        ),
        Prerequisite(
            "pressBrakePedal",
            ["startEngine"],
            lambda car, _: car._brakePedalForce == 1000,
            fixed={"pedalPosition": 1.0},
        ),
    ),
)
