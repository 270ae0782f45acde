from nearkin.cli import console
from nearkin.cli.options import AsJson, LearningFlags, Report, keywords


def run(learning: LearningFlags, report: Report = None, as_json: AsJson = False) -> None:
    """Recognise handwritten digits, on data that comes with nearkin."""
    from nearkin.cli.show_evaluation import show_evaluation
    from nearkin.workflows.evaluating.evaluate import evaluate
    from nearkin.workflows.samples import digits

    data = digits()
    console.notice(f"{len(data):,} handwritten digits of 8 x 8 pixels (Alpaydin and Kaynak, UCI repository).")
    show_evaluation(evaluate(data, report=report, **keywords(learning)), as_json)
    console.notice("Now try a file of your own: nearkin evaluate FILE")
