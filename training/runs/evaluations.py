"""A run's evaluations. One that fails is noted and left for the next attempt, so that it never costs the training."""

import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

from ...curriculum.errors import UserError, briefly, is_users
from ...curriculum.progress import log
from ...curriculum.storage import digest
from ...eval.layout import OUTCOMES_FILE, evaluation_folder
from ...eval.models.loading import LocalModel
from ...eval.models.memory import release_memory
from ...eval.processes import on_each, on_main
from ...eval.reports.report import write_report
from ...eval.reports.results import Result, read_result
from ...eval.rollouts.local import LocalPolicy
from ...eval.rollouts.sharded import evaluate
from ...eval.rollouts.suite import Suite
from ..sft.checkpoints import blank_adapter, load_adapter_weights
from .baseline import Baseline
from .folder import RunFolder
from .integrity import has_complete_evaluation
from .pool import Pool
from .provenance import RunProvenance
from .recipe import Recipe


class EvaluationsMissing(UserError):
    def __init__(self, message: str, results: list[Result]) -> None:
        super().__init__(message)
        self.results = results


class Evaluations:
    """Every process calls each method. All that can fail goes through `processes`, so that they fail together."""

    def __init__(
        self,
        recipe: Recipe,
        pool: Pool,
        model: LocalModel,
        folder: RunFolder,
        suites: Sequence[Suite],
        baseline: Baseline | None,
        provenance: RunProvenance,
        on_result: Callable[[Result], None],
    ) -> None:
        self._recipe, self._pool, self._model, self._folder = recipe, pool, model, folder
        self._suites, self._baseline, self._on_result = suites, baseline, on_result
        self._results: dict[tuple[int, int], Result] = {}
        self._provenance = provenance
        self._failures: list[str] = []
        self._incomplete: set[Path] = set()
        """Evaluations known to be missing or truncated, so that each is reported once."""

    @property
    def results(self) -> list[Result]:
        """By step and suite, in whatever order they were made."""
        return [self._results[key] for key in sorted(self._results)]

    def collect_stored(self, step: int) -> bool:
        """Gives whether none of this step's is missing."""
        stored = [suite for suite in self._suites if self._is_stored(self._destination(step, suite))]
        for suite in stored:
            self._attempt(step, suite, lambda suite=suite: self._collect(step, suite))
        return len(stored) == len(self._suites)

    def make(self, step: int) -> list[Result]:
        """Evaluate the model as it now is, which must be as at `step`. Gives the new results."""

        def make_one(suite: Suite) -> None:
            self.play(step, suite, self._destination(step, suite))
            made.append(self._collect(step, suite))

        made: list[Result] = []
        for suite in self._suites:
            if not self._is_stored(self._destination(step, suite)):
                self._attempt(step, suite, lambda suite=suite: make_one(suite))
                self.report()
        return made

    def fill_in(self, step: int) -> list[Result]:
        """As `make`, from the step's checkpoint. It replaces the model's weights, so training must be over."""
        network = self._model.network
        if step and not on_main(lambda: self._folder.is_intact(step)):
            for directory in (self._destination(step, suite) for suite in self._suites):
                if directory in self._incomplete and on_main((directory / OUTCOMES_FILE).exists):
                    raise UserError(f"{directory} is truncated, and its checkpoint is gone or damaged; delete it")
            log.warning("Step %d cannot be evaluated: its checkpoint is gone or damaged.", step)
            return []
        source = self._folder.checkpoint(step) if step else self._baseline and self._baseline.path
        on_each(lambda: load_adapter_weights(network, source) if source else blank_adapter(network))
        return self.make(step)

    def play(self, step: int, suite: Suite, destination: Path) -> None:
        settings = self._recipe.max_new_tokens, self._recipe.likelihood

        def write(path: Path) -> None:
            provenance = on_main(lambda: self._provenance.describe_evaluation(step, suite, self._model.network.dtype))
            evaluation = evaluate(on_each(lambda: LocalPolicy(self._model, *settings)), suite, provenance=provenance)
            on_main(lambda: evaluation.save(path))

        if self._is_stored(destination):
            return
        if step:
            write(destination)
        else:
            played = [self._pool.hashes, self._baseline and self._baseline.hash, settings]
            self._pool.shared.place(f"step-0-{digest([suite.name, suite.hash, played])}", write, destination)
        self._incomplete.discard(destination)

    def report(self) -> None:
        def write() -> None:
            on_main(lambda: write_report(self.results, self._folder.path))

        if self._results:
            self._survive("the report", write)

    def raise_failures(self) -> None:
        if self._failures:
            first, *others = dict.fromkeys(self._failures)
            more = f", as did {len(others)} more" if others else ""
            raise EvaluationsMissing(
                f"{first}{more}. Training is finished, and the same command fills in what is missing", self.results
            )

    def _destination(self, step: int, suite: Suite) -> Path:
        return evaluation_folder(self._folder.path, step, suite.name)

    def _is_stored(self, destination: Path) -> bool:
        if destination not in self._incomplete and not on_main(lambda: has_complete_evaluation(destination)):
            self._incomplete.add(destination)
        return destination not in self._incomplete

    def _collect(self, step: int, suite: Suite) -> Result:
        result = on_main(lambda: read_result(self._destination(step, suite), self._folder.path.resolve().name, step))
        self._results[step, [other.name for other in self._suites].index(suite.name)] = result
        on_main(lambda: self._announce(result))
        return result

    def _announce(self, result: Result) -> None:
        self._on_result(result)  # whatever a caller's function gives back is not sent to the other processes

    def _attempt(self, step: int, suite: Suite, work: Callable[[], object]) -> None:
        self._survive(f"the evaluation of step {step} on {suite.name}", work)

    def _survive(self, what: str, work: Callable[[], object]) -> None:
        try:
            work()
            return
        except Exception as error:
            self._failures.append(failure(what, error))
            log.warning("Going on, though %s.", self._failures[-1])
            if not is_users(error):
                # As text, since a handler that kept the error would keep its frames.
                log.warning("%s", "".join(traceback.format_exception(error)))
        # The error's frames may have held a cache that fills the GPU.
        release_memory()


def failure(what: str, error: Exception) -> str:
    return f"{what} failed ({briefly(error)})"
