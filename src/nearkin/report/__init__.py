"""One self-contained HTML page on how a model did, and why."""

from nearkin.report.page import render_report
from nearkin.report.scores import Score
from nearkin.report.trials import Trial

__all__ = ["Score", "Trial", "render_report"]
