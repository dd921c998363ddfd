"""Policies that play by a rule, with no model."""

from toolload.curriculum.trajectories.record import Function, Message
from toolload.eval.rollouts.suite import Suite


class Scripted:
    def __init__(self, answer):
        """`answer` gives an episode's next reply."""
        self._answer = answer

    def play(self, episodes):
        for episode in episodes:
            while episode.success is None:
                episode.advance(self._answer(episode))
            yield episode


def text(content="Done.", **fields):
    return Message(role="assistant", content=content, **fields)


def calling(tool, /, **arguments):
    return Message.calling(Function(name=tool, arguments=arguments))


def in_turn(*replies):
    """These replies, and then text."""

    def answer(episode):
        given = sum(message.role == "assistant" for message in episode.messages)
        return replies[given] if given < len(replies) else text()

    return Scripted(answer)


def part_of(suite, tasks):
    return Suite(suite.name, list(tasks), suite.limits)
