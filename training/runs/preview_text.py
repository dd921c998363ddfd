"""A preview, for the terminal."""

from ...curriculum.text import printable
from .preview import Preview, Span, order_is_known

OPENING, CLOSING = "⟦", "⟧"
KEPT_AT_EACH_END = 700


def as_text(preview: Preview, colour: bool = False) -> str:
    recipe = preview.recipe
    template = "toolload's tool template" if preview.uses_own_template else "its own chat template"
    evaluated = "each checkpoint" if recipe.evaluate == "all" else "the last"
    suites = ", ".join(f"{name} ({tasks:,} tasks)" for name, tasks in preview.suites.items())
    lines = [
        f"Model: {recipe.model}, {preview.parameters:,} parameters, context {preview.context_length:,}, {template}",
        f"Data: {preview.examples:,} examples, {preview.tokens:,} tokens, of which {preview.trained_tokens:,} are "
        f"trained; the longest sequence has {preview.longest:,}",
    ]
    if preview.skipped or preview.rejects:
        lines.append(f"Left out: {len(preview.skipped):,} records, and {preview.rejects:,} invalid ones")
    lines += [
        f"Evaluation: step 0 and {evaluated}, on {suites}" if suites else "Evaluation: none",
        f"Schedule: {recipe.schedule}, {recipe.batch_size} examples a step",
        "",
        f"{'stage':<18}{'examples':>10}{'lowest load':>13}{'mean':>8}{'highest':>9}"
        f"{'tokens':>15}{'merged':>15}{'trained':>13}",
    ]
    for stage in preview.stages:
        low, mean, high = [f"{load:.1f}" for load in stage.loads] if stage.loads else "---"
        counts = f"{stage.tokens:>15,}{stage.distinct_tokens:>15,}{stage.trained_tokens:>13,}"
        lines.append(f"{stage.name:<18}{stage.examples:>10,}{low:>13}{mean:>8}{high:>9}{counts}")
    if not order_is_known(recipe.parsed_schedule):
        lines.append("The model decides this schedule's order, so these are the tokens of a shuffled one.")
    lines += [f"\n{warning}" for warning in preview.warnings]
    lines += ["", f"Example {printable(preview.example_id)}, with trained tokens in {OPENING} {CLOSING}:"]
    for number, spans in enumerate(preview.example):
        lines.append("\n[another sequence, from where the template rewrites the one above]" if number else "")
        lines.append("".join(_shown(span, colour) for span in spans))
    return "\n".join(lines)


def _shown(span: Span, colour: bool) -> str:
    text, ends = printable(span.text, kept="\n\t"), KEPT_AT_EACH_END
    if span.is_trained:
        return f"\x1b[1;32m{OPENING}{text}{CLOSING}\x1b[0m" if colour else f"{OPENING}{text}{CLOSING}"
    if len(text) > 3 * ends:
        return f"{text[:ends]}\n[{len(text) - 2 * ends:,} more characters]\n{text[-ends:]}"
    return text
