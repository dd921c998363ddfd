"""The processes that a launcher started, kept in step. With one process, each function here just does the work.

Every process must make the same calls in the same order. Each call is one exchange that also carries failures, and a
process that fails between calls says so in the exchange that the others reach next. So none waits for one that has
given up, and no collective on a GPU starts before all have arrived.
"""

import atexit
import os
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from ..curriculum.errors import UserError, briefly, explained, is_users
from ..curriculum.progress import log

if TYPE_CHECKING:
    from torch import Tensor

T = TypeVar("T")

PATIENCE = timedelta(days=7)
"""For a slow process, as in a long evaluation. One that dies closes its connections, which is noticed at once."""

_OTHER_ENGINES = ("FSDP", "DEEPSPEED", "MEGATRON_LM")

_group: Any = None


class ContactLost(UserError):
    """The processes can no longer tell each other anything."""


class _Stop(BaseException):
    """Ends the job. It is no Exception, so that code which survives a failed piece of work lets it through."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class _Failure(NamedTuple):
    message: str
    trace: str | None
    """None for a user's mistake."""
    fatal: bool

    @classmethod
    def of(cls, error: Exception, fatal: bool) -> "_Failure":
        return cls(explained(error), None if is_users(error) else "".join(traceback.format_exception(error)), fatal)

    def as_error(self, source: int) -> Exception:
        message = f"process {source}: {self.message}" if source else self.message
        if self.trace is None:
            return UserError(message)
        error = RuntimeError(message)
        error.add_note(self.trace)
        return error


def count() -> int:
    # Clusters set WORLD_SIZE for a whole job; only a launcher sets LOCAL_RANK.
    return int(os.environ.get("WORLD_SIZE", "1")) if "LOCAL_RANK" in os.environ else 1


def rank() -> int:
    return int(os.environ["RANK"]) if count() > 1 else 0


def is_main() -> bool:
    """Whether this is the process that writes and logs."""
    return rank() == 0


def own_gpu() -> int:
    """Under a launcher, each process takes the GPU of its local rank."""
    import torch

    if (place := max(0, int(os.environ.get("LOCAL_RANK", "0")))) >= (gpus := torch.cuda.device_count()):
        raise UserError(f"a machine has more processes than GPUs ({gpus}); lower --num_processes")
    return place


@contextmanager
def launched() -> Iterator[None]:
    """Around all that the processes do together: if one leaves with an error, all do. It may be nested."""
    if count() == 1:
        yield
        return
    try:
        gathered(_check_launch)
        try:
            yield
        except ContactLost:
            raise
        except Exception as error:
            _exchange(_Failure.of(error, fatal=True))
            raise
        gathered(lambda: None)
    except _Stop as stop:
        raise stop.error from None


def gathered(work: Callable[[], T]) -> list[T]:
    """Each process's result, by rank. If the work fails on any, this raises on all, and they are still in step."""
    if count() == 1:
        return [work()]
    try:
        result = work()
    except Exception as error:
        _stop_if_fatal(_exchange(_Failure.of(error, fatal=False)))
        raise
    results = _stop_if_fatal(_exchange(result))
    for source, failure in enumerate(results):
        if isinstance(failure, _Failure):
            raise failure.as_error(source)
    return results


def on_main(work: Callable[[], T]) -> T:
    """The main process does the work, and all get its result or its failure."""
    results: list[Any] = gathered(lambda: work() if is_main() else None)
    return results[0]


def on_each(work: Callable[[], T]) -> T:
    """Each process keeps its own result, but a failure is everyone's."""
    kept: list[T] = []
    gathered(lambda: kept.append(work()))
    return kept[0]


def add_up(tensor: "Tensor") -> None:
    """In place, over all processes. Call it straight after an exchange."""
    import torch.distributed as dist

    with _contact():
        dist.all_reduce(tensor)


def _stop_if_fatal(results: list[Any]) -> list[Any]:
    for source, failure in enumerate(results):
        if isinstance(failure, _Failure) and failure.fatal:
            raise _Stop(failure.as_error(source))
    return results


def _exchange(value: Any) -> list[Any]:
    import torch.distributed as dist

    values = [None] * count()
    with _contact():
        dist.all_gather_object(values, value, group=_joined())
    return values


@contextmanager
def _contact() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # gloo, NCCL and the store each have errors of their own
        raise _Stop(ContactLost(f"process {rank()} lost contact with the others ({briefly(error)})")) from error


def _joined() -> Any:
    """Exchanges go through the CPU: NCCL's watchdog would end a long wait, and cannot tell that a process has died."""
    global _group
    if _group is None:
        import torch
        import torch.distributed as dist

        if not dist.is_initialized():  # accelerate then takes this group as it finds it
            dist.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
            atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
        _group = dist.new_group(backend="gloo", timeout=PATIENCE)
        log.addFilter(lambda _: is_main())
    return _group


def _check_launch() -> None:
    import torch

    for engine in _OTHER_ENGINES:
        if os.environ.get(f"ACCELERATE_USE_{engine}", "").lower() in ("true", "1"):
            raise UserError(f"accelerate is set to use {engine}, which toolload cannot; launch with --multi_gpu")
    if torch.cuda.is_available():
        torch.cuda.set_device(own_gpu())
