from dataclasses import replace

from nearkin.cli.evaluating.showing import show_evaluation
from nearkin.cli.options import AsJson, Data, Layout, Learning, Report, Roles, Sampling, Scheduler, Testing
from nearkin.cli.startup import learning_code


def run(
    data: Data,
    testing: Testing,
    roles: Roles,
    learning: Learning,
    sampling: Sampling,
    layout: Layout,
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
    from nearkin.cli import loading, splitting
    from nearkin.io.output import check_page

    splitting.check_testing(testing, roles, learning, sampling)
    if scheduler:
        local: dict[str, object] = {"--report": report, "--model": testing.model, "--folds": testing.folds}
        local |= {"--group": roles.group, "--time": roles.time, "--threshold": learning.threshold}
        if option := next((name for name, value in local.items() if value), None):
            raise ValueError(f"{option} needs the training rows in one place. Drop it, or drop --scheduler.")
    if report:
        check_page(report, [data, testing.test, testing.model, layout.labels, testing.test_labels])

    if scheduler:
        from nearkin.cli.evaluating.cluster import evaluate_on_cluster

        result = evaluate_on_cluster(scheduler, data, testing, roles, learning, sampling, layout)
    elif testing.model:
        with learning_code():
            from nearkin.cli.evaluating.results import score_saved
            from nearkin.cli.models import load_predictor

            model = load_predictor(testing.model, learning.device, learning.threshold)
            rows = loading.load_test(data, model.schema, layout)
            rows = splitting.at_most(rows, testing.max_test, sampling)
            result = score_saved(model, rows, testing.show_predictions, report)
    else:
        train, test = loading.load_training(data, roles, layout), None
        if testing.test is not None:
            layout = replace(layout, labels=testing.test_labels, sheet=testing.test_sheet or layout.sheet)
            test = loading.load_test(testing.test, train.schema, layout)
        plan = splitting.plan(train, test, testing, sampling)
        del train, test
        with learning_code():
            from nearkin.cli.evaluating.results import fit_and_score

            result = fit_and_score(plan, learning, sampling.seed, testing.show_predictions, report)
    show_evaluation(result, as_json)
