from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..curriculum.llm.endpoint import Endpoint
from ..curriculum.parallel import defer_garbage_collection
from ..curriculum.text import printable
from . import endpoint_options as served
from .options import SOURCE_HELP, SkipInvalid, Tools
from .parsing import refuse_options

if TYPE_CHECKING:
    from ..curriculum.trajectories.intake import Reading


@defer_garbage_collection()
def command(
    files: Annotated[list[str], Argument(help=SOURCE_HELP)],
    out: Annotated[Path, Option(help="The JSONL file to write.")],
    tools: Tools = None,
    skip_invalid: SkipInvalid = False,
    workers: Annotated[int | None, Option(min=1, help="Processes. [default: one for each core, up to 16]")] = None,
    judge: Annotated[str | None, Option(help="A served model, to score ambiguity and distraction.")] = None,
    base_url: served.BaseUrl = None,
    replies: served.Replies = None,
    api_key_env: served.ApiKeyEnv = None,
    concurrency: served.Concurrency = None,
    timeout: served.Timeout = None,
    http_retries: served.HttpRetries = None,
    temperature: served.Temperature = None,
    extra_body: served.ExtraBody = None,
) -> None:
    """Add intrinsic, extraneous and total load to trajectories, and summarise them."""
    from ..curriculum.errors import UserError
    from ..curriculum.load.bulk import score_into
    from ..curriculum.trajectories.intake import reading_for
    from .output_files import check_output_files

    endpoint = served.endpoint_of(
        judge, base_url, api_key_env, concurrency, timeout, http_retries, temperature, extra_body
    )
    if not endpoint and (judge or replies):
        raise UserError("--judge and --replies are for a served model, and need --base-url")
    inputs = [*files, tools]
    check_output_files(out, inputs, skip_invalid=skip_invalid)
    journal = served.journal_beside(out, replies)
    if endpoint:
        refuse_options("with --judge; --concurrency sets the requests in flight", workers=workers)
        check_output_files(out, inputs, skip_invalid=skip_invalid, replies=journal, agreement=_get_agreement_path(out))
    with reading_for(out, tools, skip_invalid) as reading:
        if endpoint:
            return _judge(files, out, endpoint, journal, reading)
        summary = score_into(out, *files, reading=reading, workers=workers)
    print(f"{summary}\n\nWrote {summary.trajectories} scored trajectories to {printable(str(out))}")


def _get_agreement_path(out: Path) -> Path:
    return out.with_suffix(".agreement.json")


def _judge(files: list[str], out: Path, endpoint: Endpoint, journal: Path, reading: "Reading") -> None:
    from ..curriculum.llm.client import connect
    from ..curriculum.load.judge import judge_version
    from ..curriculum.load.judged_files import judge_into
    from ..curriculum.storage import write_json

    with connect(endpoint, journal) as client:
        agreement = judge_into(out, *files, client=client, reading=reading)
    version, figures = judge_version(endpoint), agreement.to_json()
    write_json(_get_agreement_path(out), {"load_version": version, "judge": endpoint.identity} | figures)
    print(f"Agreement of {printable(endpoint.model)} with the built-in scores:\n{agreement}\n")
    print(f"Wrote {figures['total']['n']} scored trajectories to {printable(str(out))}, with load version {version}")
