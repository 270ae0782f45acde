from nearkin.cli.options import (
    AsJson,
    Data,
    LayoutFlags,
    LearningFlags,
    Report,
    RoleFlags,
    SamplingFlags,
    Scheduler,
    TestingFlags,
    keywords,
)


def run(
    data: Data,
    testing: TestingFlags,
    roles: RoleFlags,
    learning: LearningFlags,
    sampling: SamplingFlags,
    layout: LayoutFlags,
    report: Report = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Learn from some rows, and score the predictions on others.

    \b
    Examples:
      nearkin evaluate wine.csv --target quality --report wine.html
      nearkin evaluate visits.csv --group patient --class-weight balanced
      nearkin evaluate new-wines.csv --model wine.nearkin
      nearkin evaluate dating.txt --plain --test-first 100 -k 3 --scale minmax
      nearkin evaluate digits.zip/trainingDigits --test digits.zip/testDigits
    """
    from nearkin.cli.show_evaluation import show_evaluation
    from nearkin.workflows.evaluating.evaluate import evaluate

    options = keywords(testing, roles, learning, sampling, layout)
    show_evaluation(evaluate(data, report=report, scheduler=scheduler, **options), as_json)
