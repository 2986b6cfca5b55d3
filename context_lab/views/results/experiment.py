"""Page parts shared by all experiments: their cost and their stop reason."""

from collections.abc import Iterator

from context_lab.experiments.spend_limit import Spending
from context_lab.views.page import Paragraph

STOP_MESSAGES = {
    "max_calls": "It stopped at max_calls, so this is partial.",
    "max_cost": "It stopped at max_cost, so this is partial.",
    "interrupted": "It was interrupted, so this is partial.",
    "error": "A call failed, so this is partial.",
    "new_call": "The model made a call that has no recorded result: give its function in tools=.",
    "unstable": "The model does not give this answer again, even with nothing left out.",
}


def describe_dry_run(estimate: Spending) -> Paragraph:
    return Paragraph(f"Nothing was sent. It would take up to {estimate}.", "plain")


def describe_stop_reason(reason: str | None) -> Iterator[Paragraph]:
    if reason:
        yield Paragraph(STOP_MESSAGES.get(reason, f"It stopped short: {reason}."), "warn")


def describe_spending(spent: Spending, model: str | None) -> Paragraph:
    return Paragraph(f"Asked {model or 'the model'}: {spent}.")
