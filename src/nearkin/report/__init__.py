"""Draws an `Evaluation` as one self-contained HTML page. Its figures come from `workflows.evaluating`."""

from nearkin.report.page import draw_evaluation, render_report
from nearkin.report.scores import Score
from nearkin.workflows.evaluating.trials import Trial

__all__ = ["Score", "Trial", "draw_evaluation", "render_report"]
