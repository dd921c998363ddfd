"""The steps that one run takes: planned in full at the start or, if it adapts, a stretch at each checkpoint."""

import math

from ...curriculum.errors import UserError, located
from ...curriculum.progress import log
from ...curriculum.schedules.adaptive import AdaptivePlan, capability_boundary
from ...curriculum.schedules.keys import MODEL_KEYS, graded_items
from ...curriculum.schedules.own import is_own
from ...curriculum.schedules.plan import make_steps, one_pass, plan_items, write_plan
from ...curriculum.schedules.schedule import ADAPTIVE
from ...curriculum.storage import Json, digest, read_json, write_json, write_jsonl
from ...eval.layout import PLAN_FILE
from ...eval.processes import on_main
from ...eval.profiles.outcomes import read_outcomes
from ...eval.profiles.profile import Curve, fit_curve
from .folder import RunFolder
from .pool import Pool
from .recipe import Recipe


class Course:
    def __init__(self, recipe: Recipe, pool: Pool, folder: RunFolder) -> None:
        self._folder, self._schedule = folder, recipe.parsed_schedule
        self._measured_file = folder.path / "difficulty.json"
        self._measured = self._measure(pool) if self._schedule.key in MODEL_KEYS else None
        self._boundaries: list[Json] = []
        items = graded_items(pool.data.trajectories, self._schedule.key, recipe.seed, self._measured)
        self.key_hashes = {"output of the difficulty key": digest(items)} if is_own(self._schedule.key) else {}
        """A custom key can read other files than its own. Unlike the plan's hash, these do not depend on the seed."""
        self.steps = recipe.steps or one_pass(len(items), recipe.batch_size)
        self.save_steps = recipe.checkpoint_steps(self.steps)
        self.evaluated_steps = [0, *self.save_steps] if recipe.evaluate == "all" else [0, self.steps]
        if self._schedule.pacing == ADAPTIVE:
            if len(self.save_steps) < 2:
                raise UserError("the adaptive schedule adapts at checkpoints, so it needs at least two")
            steps = make_steps(items, self.steps, recipe.batch_size, recipe.seed)
            self._adaptive = AdaptivePlan(steps, self._schedule.replay_share, recipe.seed)
            self.plan, self.hash = self._adaptive.plan, digest(steps)
        else:
            self._adaptive = None
            self.plan = plan_items(items, self._schedule, self.steps, recipe.batch_size, recipe.seed)
            self.hash = digest(self.plan)

    def _measure(self, pool: Pool) -> dict[str, float]:
        """Another GPU would round losses differently, so a resumed run keeps those that it began with."""
        stored = on_main(lambda: read_json(self._measured_file)["values"] if self._measured_file.exists() else {})
        return stored if stored.keys() == pool.data.examples.keys() else pool.measured(self._schedule.key)

    def keep_measures(self) -> None:
        if self._measured:
            write_json(self._measured_file, {"key": self._schedule.key, "values": self._measured})

    def adapts_at(self, step: int) -> bool:
        return self._adaptive is not None and step < self.steps

    def resume(self, step: int) -> None:
        """Plan again what the validation outcomes before `step` decided."""
        for earlier in [0, *self.save_steps]:
            if earlier < step and self.adapts_at(earlier):
                with located(f"resuming needs the validation of step {earlier}, or else no later checkpoint"):
                    self._plan_stretch(earlier)
        on_main(self._save)

    def adapt(self, step: int) -> Curve:
        """Plan up to the next checkpoint, from the stored validation outcomes of this one."""
        curve = self._plan_stretch(step)
        on_main(self._save)
        log.info(
            "Validation accuracy at step %d is %.1f%%; next come loads %.1f to %.1f.",
            step,
            100 * (curve.accuracy or 0),
            *self._boundaries[-1]["band"],
        )
        return curve

    def _plan_stretch(self, step: int) -> Curve:
        assert self._adaptive is not None
        curve = on_main(lambda: fit_curve(read_outcomes(self._folder.validation(step))))
        boundary = capability_boundary(curve.k, curve.b, curve.accuracy or 0, self._schedule.target)
        band = self._adaptive.extend(min(later for later in self.save_steps if later > step), boundary)
        found = {"boundary": boundary if math.isfinite(boundary) else None, "band": band}
        self._boundaries.append({"step": step} | curve.model_dump(include={"n", "accuracy", "k", "b"}) | found)
        return curve

    def _save(self) -> None:
        write_plan(self._folder.path / PLAN_FILE, self.plan)
        if self._boundaries:
            write_jsonl(self._folder.validation(0).with_name("boundaries.jsonl"), self._boundaries)
