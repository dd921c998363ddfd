"""Software operations, with long chains: from a repository to a deployment, and from a service to who is on call."""

from random import Random
from typing import Annotated, Literal, get_args

from pydantic import Field

from ..storage import Json
from .domain import (
    Domain,
    Kind,
    Lookup,
    Prerequisite,
    Question,
    Request,
    between,
    field_of,
    id_maker,
    key_of,
    listed,
    one_of,
)
from .toolkit import ToolError, Toolkit, find

Stage = Literal["staging", "production"]

REPOS = ("atlas", "beacon", "comet", "delta", "ember", "falcon", "harbor", "iris", "nova", "orbit", "pilot", "summit")
BRANCHES = ("main", "dev", "beta", "stable", "next")
SERVICES = ("search", "billing", "mail", "login", "chat", "video", "maps", "photos", "news", "calendar")
SIGNALS = ("disk", "memory", "network", "power", "latency")

toolkit = Toolkit(
    tables=("repos", "commits", "builds", "images", "deployments", "services", "alerts", "hosts", "teams", "engineers")
)


def _named(state: Json, table: str, name: str) -> str:
    for key, row in state[table].items():
        if row["name"] == name.strip().casefold():
            return key
    raise ToolError(f"none of the {table} is named {name}")


@toolkit.tool
def find_repo(state: Json, repo: str) -> Json:
    """Find a repository by name."""
    return {"repo_id": _named(state, "repos", repo)}


@toolkit.tool
def list_branches(state: Json, repo_id: str) -> Json:
    """List a repository's branches."""
    branches = find(state, "repos", repo_id)["branches"]
    return {"branches": [{"branch": branch, "commit_id": commit_id} for branch, commit_id in branches.items()]}


# Each stage's id is reserved in the stage before it, so the end state does not depend on the order of the work.
@toolkit.tool
def build_commit(state: Json, commit_id: str) -> Json:
    """Build a commit."""
    commit = find(state, "commits", commit_id)
    state["builds"].setdefault(commit["build_id"], _new_build(commit["image_id"], commit["deployment_ids"]))
    return {"build_id": commit["build_id"]}


@toolkit.tool
def run_tests(state: Json, build_id: str) -> Json:
    """Test a build."""
    find(state, "builds", build_id)["tested"] = True
    return {"tests": "passed"}


@toolkit.tool
def package_build(state: Json, build_id: str) -> Json:
    """Make an image from a build. Test it first."""
    build = find(state, "builds", build_id)
    if not build["tested"]:
        raise ToolError("the build is not tested")
    state["images"].setdefault(build["image_id"], {"deployment_ids": build["deployment_ids"]})
    return {"image_id": build["image_id"]}


@toolkit.tool
def deploy_image(state: Json, image_id: str, stage: Stage) -> Json:
    """Deploy an image."""
    deployment_id = find(state, "images", image_id)["deployment_ids"][stage]
    state["deployments"].setdefault(deployment_id, {"replicas": 1})
    return {"deployment_id": deployment_id}


@toolkit.tool
def scale_deployment(state: Json, deployment_id: str, replicas: Annotated[int, Field(ge=1)]) -> Json:
    """Set a deployment's replicas."""
    find(state, "deployments", deployment_id)["replicas"] = replicas
    return {"status": "scaled"}


@toolkit.tool
def find_service(state: Json, service: str) -> Json:
    """Find a service by name."""
    return {"service_id": _named(state, "services", service)}


@toolkit.tool
def list_alerts(state: Json, service_id: str) -> Json:
    """List a service's alerts."""
    alert_ids = find(state, "services", service_id)["alerts"]
    return {"alerts": [{"signal": state["alerts"][key]["signal"], "alert_id": key} for key in alert_ids]}


@toolkit.tool
def trace_alert(state: Json, alert_id: str) -> Json:
    """Find the host behind an alert."""
    return {"host_id": find(state, "alerts", alert_id)["host_id"]}


@toolkit.tool
def get_owner(state: Json, host_id: str) -> Json:
    """Get the team that owns a host."""
    return {"team_id": find(state, "hosts", host_id)["team_id"]}


@toolkit.tool
def get_on_call(state: Json, team_id: str) -> Json:
    """Get a team's engineer on call."""
    return {"engineer_id": find(state, "teams", team_id)["on_call"]}


@toolkit.tool
def page_engineer(state: Json, engineer_id: str) -> Json:
    """Page an engineer."""
    find(state, "engineers", engineer_id)["paged"] = True
    return {"status": "paged"}


@toolkit.tool
def drain_host(state: Json, host_id: str) -> Json:
    """Move traffic off a host."""
    find(state, "hosts", host_id)["drained"] = True
    return {"status": "drained"}


@toolkit.tool
def reboot_host(state: Json, host_id: str) -> Json:
    """Reboot a host. Drain it first."""
    host = find(state, "hosts", host_id)
    if not host["drained"]:
        raise ToolError("the host is not drained")
    host["rebooted"] = True
    return {"status": "rebooted"}


def _new_build(image_id: str, deployment_ids: Json) -> Json:
    return {"tested": False, "image_id": image_id, "deployment_ids": deployment_ids}


def new_state(rng: Random) -> Json:
    new_id = id_maker(rng)

    def deployment_ids() -> Json:
        return {stage: new_id("D") for stage in get_args(Stage)}

    repos = {
        new_id("G"): {"name": name, "branches": {key: new_id("V") for key in rng.sample(BRANCHES, rng.randint(2, 3))}}
        for name in rng.sample(REPOS, 3)
    }
    commits = {
        commit_id: {"build_id": new_id("B"), "image_id": new_id("I"), "deployment_ids": deployment_ids()}
        for repo in repos.values()
        for commit_id in repo["branches"].values()
    }
    teams = {new_id("U"): {"on_call": new_id("E")} for _ in range(4)}
    services, alerts, hosts = {}, {}, {}
    for name in rng.sample(SERVICES, 3):
        own = {
            new_id("A"): {"signal": signal, "host_id": new_id("H")} for signal in rng.sample(SIGNALS, rng.randint(2, 3))
        }
        services[new_id("S")] = {"name": name, "alerts": list(own)}
        alerts |= own
    for alert in alerts.values():
        hosts[alert["host_id"]] = {"team_id": rng.choice(list(teams)), "drained": False, "rebooted": False}
    return {
        "repos": repos,
        "commits": commits,
        "builds": {new_id("B"): _new_build(new_id("I"), deployment_ids()) for _ in range(3)},
        "images": {new_id("I"): {"deployment_ids": deployment_ids()} for _ in range(3)},
        "deployments": {new_id("D"): {"replicas": 1} for _ in range(3)},
        "services": services,
        "alerts": alerts,
        "hosts": hosts,
        "teams": teams,
        "engineers": {team["on_call"]: {"paged": False} for team in teams.values()},
    }


OPS = Domain(
    name="ops",
    toolkit=toolkit,
    new_state=new_state,
    menus=(
        (
            "find_repo",
            "list_branches",
            "build_commit",
            "run_tests",
            "package_build",
            "deploy_image",
            "scale_deployment",
        ),
        (
            "find_service",
            "list_alerts",
            "trace_alert",
            "get_owner",
            "get_on_call",
            "page_engineer",
            "drain_host",
            "reboot_host",
        ),
    ),
    kinds={
        "repo": Kind(field_of("repos", "name")),
        "repo_id": Kind(key_of("repos"), "repository {0}", "repository"),
        "commit_id": Kind(key_of("commits"), "commit {0}", "commit"),
        "build_id": Kind(key_of("builds"), "build {0}", "build"),
        "image_id": Kind(key_of("images"), "image {0}", "image"),
        "stage": Kind(one_of(*get_args(Stage))),
        "deployment_id": Kind(key_of("deployments"), "deployment {0}", "deployment"),
        "replicas": Kind(between(2, 9)),
        "service": Kind(field_of("services", "name")),
        "service_id": Kind(key_of("services"), "service {0}", "service"),
        "alert_id": Kind(key_of("alerts"), "alert {0}", "alert"),
        "host_id": Kind(key_of("hosts"), "host {0}", "host"),
        "team_id": Kind(key_of("teams"), "team {0}", "team"),
        "engineer_id": Kind(key_of("engineers"), "engineer {0}", "engineer"),
    },
    lookups=(
        Lookup("find_repo", "repo_id", 'the "{repo}" repository'),
        Lookup(
            "list_branches",
            "commit_id",
            "the {which} branch in {repo_id} | the {which} branch from {repo_id} | the {which} branch of {repo_id}"
            " | the tip of {which} in {repo_id}",
            among=listed("branches", "branch", "commit_id"),
        ),
        Lookup(
            "build_commit",
            "build_id",
            "a fresh build of {commit_id} | a build made from {commit_id} | a new build of {commit_id}"
            " | a fresh build from {commit_id}",
        ),
        Lookup(
            "package_build",
            "image_id",
            "an image of {build_id} | a fresh image of {build_id} | an image made from {build_id}"
            " | a new image of {build_id}",
        ),
        Lookup("find_service", "service_id", 'the "{service}" service'),
        Lookup(
            "list_alerts",
            "alert_id",
            "the {which} alert on {service_id} | the {which} alert from {service_id} | the {which} alert of"
            " {service_id} | the {which} alert raised by {service_id}",
            among=listed("alerts", "signal", "alert_id"),
        ),
        Lookup(
            "trace_alert",
            "host_id",
            "the host causing {alert_id} | the host that set off {alert_id} | the host behind {alert_id}"
            " | the host that caused {alert_id}",
        ),
        Lookup(
            "trace_alert",
            "text",
            "just the ID of the host causing {alert_id} | only the ID of the host that set off {alert_id}"
            " | nothing but the ID of the host behind {alert_id}",
            read="host_id",
        ),
        Lookup(
            "get_owner",
            "team_id",
            "the team owning {host_id} | the team responsible for {host_id} | the team that owns {host_id}"
            " | the team in charge of {host_id}",
        ),
        Lookup(
            "get_on_call",
            "engineer_id",
            "the person on call for {team_id} | whoever is on duty in {team_id} | whoever is on call for {team_id}"
            " | the engineer on duty for {team_id}",
        ),
    ),
    requests=(
        Request(
            "build_commit",
            "get {commit_id} built | run a build of {commit_id} | build {commit_id} | compile {commit_id}"
            " | kick off a build for {commit_id}",
            "I built it as {build_id}.",
            "I need binaries from {commit_id}, nothing more. | Turn {commit_id} into binaries and stop there."
            " | Does {commit_id} even compile? Try it.",
            gives={"build_id": "build_id"},
        ),
        Request(
            "run_tests",
            "have {build_id} tested | put {build_id} through the tests | test {build_id} | run the tests on {build_id}"
            " | start the test suite for {build_id}",
            "The tests {tests}.",
            "Is {build_id} sound? Put it through its paces. | See whether {build_id} goes green. | Make sure nothing"
            " is broken in {build_id}.",
        ),
        Request(
            "package_build",
            "have {build_id} packaged | turn {build_id} into an image | package {build_id} | make an image from"
            " {build_id} | wrap {build_id} up as an image",
            "The image is {image_id}.",
            "I need {build_id} as a container, not yet running anywhere. | Get {build_id} into shippable form, but"
            " don't ship it. | Containerise {build_id}.",
            gives={"image_id": "image_id"},
        ),
        Request(
            "deploy_image",
            "release {image_id} to {stage} | push {image_id} to {stage} | deploy {image_id} to {stage} | roll out"
            " {image_id} to {stage} | ship {image_id} to {stage}",
            "It is live as {deployment_id}.",
            "Make {image_id} go live in {stage}. | It's time {stage} was running {image_id}. | I want to see"
            " {image_id} up on {stage}.",
            gives={"deployment_id": "deployment_id"},
        ),
        Request(
            "scale_deployment",
            "set {deployment_id} to {replicas} replicas | take {deployment_id} to {replicas} replicas | scale"
            " {deployment_id} to {replicas} replicas | run {replicas} replicas of {deployment_id} | resize"
            " {deployment_id} to {replicas} replicas",
            "It has {replicas} replicas.",
            "From now on, I want {replicas} copies of {deployment_id}. | We need exactly {replicas} instances of"
            " {deployment_id}. | {replicas} pods is the right size for {deployment_id}.",
        ),
        Question(
            "get_on_call",
            "tell me who is on call for {team_id} | find out who is on duty for {team_id} | Who is on call for"
            " {team_id}? | look up the engineer on duty in {team_id}",
            "{engineer_id} is on call.",
            "Who is covering for {team_id} tonight? | Whose shift is it in {team_id}? | Who has the phone for"
            " {team_id}?",
            gives={"engineer_id": "engineer_id"},
        ),
        Request(
            "page_engineer",
            "have {engineer_id} paged | buzz {engineer_id} | page {engineer_id} | wake up {engineer_id} | send a page"
            " to {engineer_id}",
            "I paged {engineer_id}.",
            "We need {engineer_id} on this right now. | Get hold of {engineer_id}; it's urgent. | {engineer_id} has to"
            " hear about this at once.",
        ),
        Request(
            "drain_host",
            "have {host_id} drained | move all traffic away from {host_id} | drain {host_id} | take the traffic off"
            " {host_id} | stop sending traffic to {host_id}",
            "{host_id} is {status}.",
            "No more requests should reach {host_id}, but leave it running. | {host_id} should stay up but stop"
            " serving. | Take {host_id} out of rotation.",
        ),
        Request(
            "reboot_host",
            "have {host_id} rebooted | give {host_id} a restart | reboot {host_id} | restart {host_id} | power-cycle"
            " {host_id}",
            "{host_id} is {status}.",
            "{host_id} needs turning off and on again. | {host_id} is stuck; bounce it. | Bring {host_id} down and"
            " back up.",
        ),
    ),
    prerequisites=(
        Prerequisite("run_tests", ["package_build"], lambda state, slots: state["builds"][slots["build_id"]]["tested"]),
        Prerequisite("drain_host", ["reboot_host"], lambda state, slots: state["hosts"][slots["host_id"]]["drained"]),
    ),
)
