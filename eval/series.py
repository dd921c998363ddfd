"""Evaluating every checkpoint that a trainer has saved, into a folder that reads as a run's."""

import gc
from pathlib import Path

from ..curriculum.errors import UserError
from ..curriculum.progress import log
from ..curriculum.storage import expand_path, read_json, write_json
from .layout import SETTINGS_FILE, checkpoints_in, evaluation_folder, evaluations_in, run_holding
from .output_directory import check_same_evaluation, open_output_directory
from .processes import on_main
from .profiles.outcomes import has_complete_outcomes, read_outcomes
from .reports.answer import starts_warm
from .reports.report import finish_report, write_report
from .reports.results import Result, read_result
from .rollouts.evaluation import Provenance, check_remedies
from .rollouts.remedies import NO_REMEDIES, Remedies
from .rollouts.sharded import evaluate
from .rollouts.suite import Suite
from .standalone import AS_USUAL, Playing, find_training_overlap


def evaluate_checkpoints(
    folder: str | Path,
    suite: Suite,
    out: str | Path,
    playing: Playing = AS_USUAL,
    remedies: Remedies = NO_REMEDIES,
) -> list[Result]:
    """Step 0 is `playing.base`, or else the adapters' base model. The same call again plays only what is new."""
    folder, out = expand_path(folder), expand_path(out)
    check_remedies(remedies)
    suite.check_tools()
    models = _models(folder, playing.base)
    results: list[Result] = []
    with open_output_directory(out, models.values()):
        paths = {"checkpoints": str(folder.resolve()), "base": playing.base}
        settings = playing.settings | {"likelihood": playing.likelihood}
        record = on_main(lambda: check_same_evaluation(out, paths, settings, suite, remedies))
        hashes = on_main(lambda: {step: playing.identify_model(model) for step, model in models.items()})
        stored = on_main(lambda: _check_stored_steps(out, hashes, paths["checkpoints"]))
        on_main(lambda: write_json(out / SETTINGS_FILE, record))

        def result_of(step: int) -> Result:
            place = evaluation_folder(out, step, suite.name)
            if step not in stored:
                log.info("Step %d: %s", step, models[step])
                gc.collect()  # a network holds cycles, and two may not fit the GPU
                trained_on = on_main(lambda: find_training_overlap(suite, models[step], playing.base))
                provenance = Provenance(hashes[step], playing.settings, trained_on)
                policy = playing.policy(models[step], suite if step == max(models) else None)  # to warn only once
                evaluation = evaluate(policy, suite, remedies, provenance=provenance)
                on_main(lambda: evaluation.save(place))
            return on_main(lambda: read_result(place, out.resolve().name, step))

        for step in sorted(stored | models.keys()):
            results.append(result_of(step))
            on_main(lambda: write_report(results, out))
        on_main(lambda: finish_report(results, out, [suite]))
    return results


def _models(folder: Path, base: str | None) -> dict[int, str]:
    """By step."""
    from .models.identity import find_base_model

    checkpoints = checkpoints_in(folder)
    if not checkpoints:
        raise UserError(f"{folder}: no checkpoint-N folders here; name the trainer's output_dir")
    bases = set(map(find_base_model, checkpoints.values()))
    if len(bases) > 1:
        raise UserError(f"{folder}: its checkpoints have different base models, so they are not of one training")
    if not (base := base or bases.pop()):
        log.warning("These checkpoints name no base model, so there is no step 0 and no k ratio. --base names one.")
    elif starts_warm(run_holding(checkpoints[max(checkpoints)])):
        log.warning("Step 0 here is the base model, not this run's warm-up, so k's ratio is not the run's own.")
    return ({0: base} if base else {}) | {step: str(path) for step, path in checkpoints.items()}


def _check_stored_steps(out: Path, hashes: dict[int, str], source: str | None) -> set[int]:
    """Return the steps that `out` holds. The trainer may have deleted early ones since, but not have trained anew.

    `source`, the trainer's directory, may have moved if the hash of a checkpoint shows that it is the same training.
    """
    files = [(step, file) for step, file in evaluations_in(out) if has_complete_outcomes(file.parent)]
    stored_hashes = {step: read_outcomes(file)[0].model_hash for step, file in files}
    has_common_checkpoint = bool(stored_hashes.keys() & hashes.keys() - {0})
    for step, stored_hash in stored_hashes.items():
        if step in hashes:
            is_same = stored_hash == hashes[step]
        else:
            is_same_source = has_common_checkpoint or read_json(out / SETTINGS_FILE).get("checkpoints") == source
            is_same = is_same_source and 0 < step < max(hashes)
        if not is_same:
            raise UserError(f"{out} holds step {step} of another training; choose another --out")
    return set(stored_hashes)
