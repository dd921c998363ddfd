"""Training from the last complete checkpoint, and evaluating step 0 and each checkpoint as it is saved."""

from collections.abc import Callable, Sequence
from typing import Any

from transformers import TrainerCallback

from ...curriculum.errors import UserError
from ...curriculum.progress import log, progress
from ...eval.processes import is_main, on_main
from ...eval.reports.results import Result
from ...eval.rollouts.suite import Suite
from ..sft.trainer import PlanTrainer, StepRecord
from .baseline import Baseline
from .course import Course
from .evaluations import Evaluations, failure
from .folder import RunFolder
from .pool import Pool
from .provenance import RunProvenance
from .recipe import Recipe
from .tracker_callbacks import configure_tracker_callbacks
from .tracking import metrics_of, open_wandb_run


class Stages(TrainerCallback):
    def __init__(
        self,
        recipe: Recipe,
        pool: Pool,
        folder: RunFolder,
        course: Course,
        suites: Sequence[Suite],
        baseline: Baseline | None,
        provenance: RunProvenance,
        on_result: Callable[[Result], None],
    ) -> None:
        self._recipe, self._pool, self._folder, self._course = recipe, pool, folder, course
        self._baseline, self._provenance = baseline, provenance
        self._model = pool.take_model()
        self._evaluations = Evaluations(recipe, pool, self._model, folder, suites, baseline, provenance, on_result)
        self._due = course.evaluated_steps
        self._owed: list[int] = []
        """Steps that an earlier attempt left unevaluated. They wait until training is over, in case one killed it."""

    def run(self, name: str) -> list[Result]:
        folder, course = self._folder, self._course
        resumed = on_main(lambda: folder.last_complete(course.save_steps))
        on_main(lambda: folder.check_step_log(resumed))
        course.resume(resumed)
        on_main(lambda: folder.forget_steps_after(resumed))
        if resumed:
            log.info("Resuming after step %d of %d.", resumed, course.steps)
        for step in self._due:
            if step <= resumed and not self._evaluations.collect_stored(step) and resumed:
                self._owed.append(step)
        self._evaluations.report()
        trackers = self._recipe.report_to if is_main() else []
        with progress("Training", course.steps, resumed) as advance, open_wandb_run(trackers, name):

            def on_step(record: StepRecord) -> None:
                folder.log_step(record._asdict())
                advance(f"loss {record.loss:.3f}")

            self._trainer = PlanTrainer(
                self._model,
                self._pool.data.examples,
                course.plan,
                self._recipe,
                folder.checkpoints,
                course.save_steps,
                on_step,
                course.steps,
                name,
            )
            if self._baseline:
                self._baseline.load_into(self._model.network)
            configure_tracker_callbacks(self._trainer, folder.path)
            self._trainer.add_callback(self)
            self._trainer.train(resume_from_checkpoint=str(folder.checkpoint(resumed)) if resumed else None)
        self._evaluations.raise_failures()
        return self._evaluations.results

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        # A new adapter changes nothing, so this is the baseline or, on resuming, the last checkpoint.
        self._at_checkpoint(state.global_step, evaluated=not state.global_step)

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if state.global_step in self._course.save_steps:
            on_main(lambda: self._folder.forget_evaluations(state.global_step))

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        on_main(lambda: self._provenance.write_checkpoint_records(state.global_step))
        on_main(lambda: self._folder.mark_complete(state.global_step))
        self._at_checkpoint(state.global_step, evaluated=state.global_step in self._due)

    def _at_checkpoint(self, step: int, evaluated: bool) -> None:
        if evaluated:
            self._track(step, self._evaluations.make(step))
        if self._course.adapts_at(step) and (validation := self._pool.material.validation):
            self._adapt(step, validation)
        if step == self._course.steps:
            for owed in self._owed:
                self._track(owed, self._evaluations.fill_in(owed))

    def _adapt(self, step: int, validation: Suite) -> None:
        """Without these outcomes, any further step would belong to another run than the recipe's."""
        try:
            self._evaluations.play(step, validation, self._folder.validation(step))
        except Exception as error:
            failed = failure(f"the validation of step {step}", error)
            raise UserError(
                f"{failed}, and the adaptive schedule cannot plan without it. "
                "No step is lost: the same command goes on from here"
            ) from error
        self._trainer.log_at(step, metrics_of(self._course.adapt(step), validation.name))

    def _track(self, step: int, results: Sequence[Result]) -> None:
        for result in results:
            self._trainer.log_at(step, metrics_of(result.profile, str(result.suite)))
