"""Warnings about what a chat template omits from the data and the suites, and about calls that are not read back."""

from collections.abc import Sequence
from contextlib import suppress

from ...curriculum.chat import probes
from ...curriculum.chat.format import ChatFormat, is_read_back
from ...curriculum.chat.omissions import count_omissions
from ...curriculum.errors import UserError
from ...curriculum.trajectories.record import Trajectory
from ...eval.rollouts.suite import Suite


def collect_template_warnings(
    data: Sequence[Trajectory], suites: Sequence[Suite], chat: ChatFormat, max_parsed_calls: int
) -> list[str]:
    """Omissions are counted in every record; at most `max_parsed_calls` calls of each source are parsed."""
    warnings = [f"In the data, {omission.describe()}." for omission in count_omissions(data, chat)]
    for suite in suites:
        omissions = count_omissions(suite.tasks, chat, is_trained=False)
        warnings += [f"In suite {suite.name}, {omission.describe()}." for omission in omissions]
    return warnings + misread_calls(data, suites, chat, max_parsed_calls)


def misread_calls(data: Sequence[Trajectory], suites: Sequence[Suite], chat: ChatFormat, most: int) -> list[str]:
    """A warning for the data and for each suite that has such calls, among `most` replies spread evenly over it."""
    warnings = []
    for name, rows in [("the data", data), *((f"suite {suite.name}", suite.tasks) for suite in suites)]:
        replies = [(row, reply) for row in rows[:: len(rows) // most + 1] for reply in row.messages if reply.calls]
        tried, misread = replies[:: len(replies) // most + 1], []
        for row, reply in tried:
            with suppress(UserError):  # a refusal is reported where the record is used
                row_chat = chat.configure_for(row)
                parsed = row_chat.parse(*row_chat.exchange([probes.REQUEST], reply, row.tools), row.tools)
                if not is_read_back(row_chat.as_shown([reply])[0], parsed):
                    misread.append(f"{reply.calls[0].name!r} in {row.id!r}")
        if misread:
            warnings.append(
                f"In {name}, {len(misread)} of {len(tried)} calls tried are not read back as the chat template writes "
                f"them, such as {misread[0]}. A value may break its schema, or hold the template's own tags."
            )
    return warnings
