"""One task being played, and its verdict."""

from typing import Literal

from ...curriculum.domains.environment import has_simulator
from ...curriculum.llm.responses import Usage
from ...curriculum.trajectories.record import Function, Message, ReplyError, Trajectory
from ...curriculum.trajectories.results import is_error
from . import recorded, simulated, strict
from .remedies import NO_REMEDIES, Remedies, feedback
from .repair import repaired
from .suite import Limits
from .validity import faults_of, find_answer_error, may_be_a_call

CHECKER_VERSION = "2"

Failure = (
    ReplyError
    | simulated.Fault
    | recorded.Fault
    | strict.Fault
    | Literal["step_limit", "repeated_errors", "incomplete", "empty_reply"]
)


class Episode:
    def __init__(self, task: Trajectory, limits: Limits, remedies: Remedies = NO_REMEDIES) -> None:
        """Of the remedies, repair and retries are left to `second_chance`, so that this verdict is strict."""
        self._given, self._remedies = task, remedies
        self.task = task = remedies.shown(task)
        self.messages = list(task.preamble)
        self.turn = 0
        self.success: bool | None = None
        """None until the task is decided."""
        self.failure: Failure | None = None
        self.reference_loss: tuple[float, int] | None = None
        """The reference calls' negative log-likelihood and their tokens, if the policy can tell."""
        self.requests: list[Usage] = []
        """One for each reply, if the policy can tell."""
        self.repairs = self.retries = 0
        self.judge = _judge_for(task)
        self._replies: list[Message] = []
        self._rescuing = False
        self._rejected_in_a_row = 0
        self._limits = limits
        self._turns = task.turns
        self._start_turn()

    def advance(self, reply: Message) -> None:
        """Take the model's next reply: run its calls or, if it has none, end the turn."""
        self._replies.append(reply)
        if self._rescuing:
            if (rescued := self._rescue(reply)) is None:
                return
            reply = rescued
        self.messages.append(reply)
        if reply.reply_error == "context_overflow":
            self.fail("context_overflow")
        elif isinstance(self.judge, strict.StrictJudge) and (fault := self.judge.inspect(reply)):
            self.fail(fault)
        elif self._is_recorded and reply.reply_error and may_be_a_call(reply):
            self.fail(reply.reply_error)  # written properly, a call that the log lacks would fail too
        elif not reply.calls:
            self._end_turn(reply)
        elif len(self._steps) == self._limits.steps:
            self.fail("step_limit")
        else:
            self._run_calls(reply)

    def fail(self, failure: Failure) -> None:
        self.success, self.failure = False, failure

    @property
    def tool_choice(self) -> str | None:
        """For the next request. A call is required only at the start of a turn, or no turn could end."""
        choice = self._remedies.tool_choice
        return None if not self.task.tools else "auto" if choice and self._steps else choice

    def second_chance(self) -> "Episode | None":
        """The same conversation up to its first invalid reply, if it has one, and then with repair and retries."""
        faulty = (count for count, reply in enumerate(self._replies, 1) if faults_of(reply, self.task))
        if not self._remedies.rescues or (count := next(faulty, None)) is None:
            return None
        fork = Episode(self._given, self._limits, self._remedies)
        fork._rescuing, fork.requests = True, self.requests[:count]
        for reply in self._replies[:count]:
            fork.advance(reply)
        return fork

    def likely_reply(self) -> Message | None:
        """A guess, for drafts only: the reference's next reply or, from a model that has strayed, its last again."""
        replies = [message for message in self._turns[self.turn] if message.role == "assistant"]
        if self._steps and all(self._steps[-1] != reply.calls for reply in replies):
            return Message.calling(*self._steps[-1])
        made = [call for step in self._steps for call in step]
        for reply in replies:
            if not reply.calls or any(call not in made for call in reply.calls):
                return reply
            for call in reply.calls:  # the reference may make a call twice, as after an outage
                if call in made:
                    made.remove(call)
        return None

    def rollout(self) -> Trajectory:
        """What the model did. The task's load and labels describe the reference, so they are left out."""
        task = self.task
        rollout = Trajectory(
            id=task.id, messages=self.messages, tools=task.tools, domains=task.domains, initial_state=task.initial_state
        )
        return rollout.model_copy(update={"reward": float(bool(self.success))})  # training skips a reward of 0

    def _rescue(self, reply: Message) -> Message | None:
        """The reply to go on with, or None if it was answered with its errors."""
        faults = faults_of(reply, self.task)
        if faults and self._remedies.repair and (mended := repaired(reply, self.task)):
            reply = mended
            self.repairs += 1
        elif faults and self._rejected_in_a_row < self._remedies.retries:
            self.messages += [reply, *feedback(reply, faults)]
            self._rejected_in_a_row += 1
            self.retries += 1
            return None
        self._rejected_in_a_row = 0
        return reply

    def _start_turn(self) -> None:
        self._steps: list[list[Function]] = []
        self._failed_in_a_row = 0
        self.judge.start_turn(self._turns[self.turn])
        self.messages.append(self._turns[self.turn][0])
        if len(self._turns[self.turn]) == 1 and self._is_recorded:  # the user went on without waiting for a reply
            self._end_turn(None)

    @property
    def _is_recorded(self) -> bool:
        return isinstance(self.judge, recorded.RecordedJudge)

    @property
    def _needs_text_answer(self) -> bool:
        """Whether the turn can pass without a call, so that only the closing reply shows a decision not to call."""
        has_calls = self._steps and any(message.calls for message in self._turns[self.turn])
        return not has_calls and not simulated.uses_bfcl_rules(self.task)

    def _run_calls(self, reply: Message) -> None:
        self._steps.append(reply.calls)
        results = self.judge.run(reply.calls)
        if results is None:
            return self.fail("wrong_call")
        for call, result in zip(reply.tool_calls or (), results, strict=True):
            self.messages.append(Message.answering(call.function, result, call.id))
        self._failed_in_a_row = self._failed_in_a_row + 1 if all(map(is_error, results)) else 0
        ending = self._turns[self.turn][-1]
        if self._limits.retries is not None and self._failed_in_a_row > self._limits.retries:
            self.fail("repeated_errors")
        elif self._is_recorded and (ending.calls or ending.role == "tool") and not self.judge.judge_turn():
            self._end_turn(None)  # the log does not say what should come next

    def _end_turn(self, reply: Message | None) -> None:
        """`reply` is the model's closing reply, or None if the turn ends without one."""
        reply_error = reply.reply_error if reply else None
        ending = self._turns[self.turn][-1]
        if failure := self.judge.judge_turn():
            self.fail(reply_error or failure)
            if isinstance(self.judge, strict.StrictJudge) and not reply_error:
                self.judge.note_text()
        elif reply and self._needs_text_answer and (error := find_answer_error(reply, ending, self.task)):
            self.fail(error)
        elif self.turn + 1 == len(self._turns):
            self.success = True
        else:
            if self._is_recorded and self.messages[-1].role == ending.role == "assistant" and not ending.calls:
                self.messages[-1] = ending  # the user's next words answer this, and not what the model wrote
            self.turn += 1
            self._start_turn()


def _judge_for(task: Trajectory) -> simulated.SimulatorJudge | recorded.RecordedJudge:
    if strict.dimension_of(task):
        return strict.StrictJudge(task)
    return simulated.SimulatorJudge(task) if has_simulator(task) else recorded.RecordedJudge(task)
