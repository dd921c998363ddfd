from pathlib import Path
from typing import Annotated

from typer import Option

from ..curriculum.parallel import defer_garbage_collection
from ..curriculum.text import printable
from . import endpoint_options as served
from .parsing import refuse_options

_DRAWN = "[default: drawn for each trajectory]"


@defer_garbage_collection()
def command(
    n: Annotated[int, Option(min=1, help="How many trajectories.")],
    out: Annotated[Path, Option(help="The JSONL file to write.")],
    seed: int = 0,
    load: Annotated[
        str | None, Option(help="A total load, a range, or a histogram such as 10-40:3,40-90:1. [default: 10-100]")
    ] = None,
    domain: Annotated[
        list[str] | None, Option(help="A built-in domain or a domain's .py file. May be repeated. [default: all ten]")
    ] = None,
    calls: Annotated[int | None, Option(help="Exactly this many calls. Without --load, the load is then free.")] = None,
    distance: Annotated[float | None, Option(help=f"0 to 1: referring back to earlier turns. {_DRAWN}")] = None,
    interference: Annotated[float | None, Option(help=f"0 to 1: mentioning wrong values. {_DRAWN}")] = None,
    ambiguity: Annotated[float | None, Option(help=f"0 to 1: only hinting at the action. {_DRAWN}")] = None,
    distractors: Annotated[int | None, Option(help=f"Look-alike tools on the menu. {_DRAWN}")] = None,
    requests: Annotated[int | None, Option(help="The most that one turn asks for. [default: 3]")] = None,
    twists: Annotated[
        float | None, Option(help="0 to 0.5: refusals, questions back and recovery from errors. [default: 0.12]")
    ] = None,
    pairs: Annotated[bool, Option(help="Let menus join two domains.")] = True,
    extend: Annotated[Path | None, Option(help="Add dependent turns to this file's tasks instead.")] = None,
    workers: Annotated[int | None, Option(min=1, help="Processes. [default: one a core, up to 16]")] = None,
    reword: Annotated[str | None, Option(help="A served model, to put the requests in its own words.")] = None,
    base_url: served.BaseUrl = None,
    replies: served.Replies = None,
    api_key_env: served.ApiKeyEnv = None,
    concurrency: served.Concurrency = None,
    timeout: served.Timeout = None,
    http_retries: served.HttpRetries = None,
    temperature: served.Temperature = None,
    extra_body: served.ExtraBody = None,
) -> None:
    """Generate executed, checked and scored trajectories."""
    from ..curriculum.domains.registry import is_domain_file
    from ..curriculum.errors import UserError, located
    from ..curriculum.progress import tracked
    from ..curriculum.synthesis.dials import Dials
    from ..curriculum.synthesis.synth import synthesize
    from ..curriculum.trajectories.files import read_trajectories, write_trajectories
    from .output_files import check_output_files

    given = {"calls": calls, "distance": distance, "interference": interference, "ambiguity": ambiguity}
    given |= {"distractors": distractors, "requests": requests, "twists": twists, "pairs": pairs}
    with located("options"):
        dials = Dials.model_validate({name: value for name, value in given.items() if value is not None})
    endpoint = served.endpoint_of(
        reword, base_url, api_key_env, concurrency, timeout, http_retries, temperature, extra_body
    )
    if not endpoint and (reword or replies):
        raise UserError("--reword and --replies are for a served model, and need --base-url")
    if extend:
        refuse_options("with --extend, whose tasks keep their tools", distractors=distractors, no_pairs=not pairs)
        if names := [name for name in domain or () if not is_domain_file(name)]:
            raise UserError(f"--domain {names[0]} has no effect with --extend, whose tasks keep their domains")
    inputs = [extend, *filter(is_domain_file, domain or ())]
    check_output_files(out, inputs)
    if endpoint:
        check_output_files(out, inputs, replies=served.journal_beside(out, replies))
    trajectories = synthesize(
        n, seed, load, domain or None, dials, read_trajectories(extend) if extend else (), workers
    )
    if endpoint:
        from ..curriculum.llm.client import connect
        from ..curriculum.synthesis.rewording import Rewording

        with connect(endpoint, served.journal_beside(out, replies)) as client:
            rewording = Rewording(client)
            written = write_trajectories(out, tracked("Rewording", rewording.reword(trajectories), n))
        print(rewording)
    else:
        written = write_trajectories(out, tracked("Synthesising", trajectories, n))
    print(f"Wrote {written} trajectories to {printable(str(out))}")
