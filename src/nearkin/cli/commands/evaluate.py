from dataclasses import replace

from nearkin.cli.options import AsJson, Data, Layout, Learning, Report, Roles, Sampling, Scheduler, Testing
from nearkin.cli.presenting import show_evaluation
from nearkin.cli.startup import import_scikit_learn


def evaluate(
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
      nearkin evaluate dating.txt --plain --test-first 100 -k 3 --scale minmax
      nearkin evaluate digits.zip/trainingDigits --test digits.zip/testDigits
    """
    from nearkin.cli import loading, splitting
    from nearkin.io.output import check_output

    splitting.check_testing(testing)
    if scheduler:
        if report:
            raise ValueError("--report needs the training rows in one place. Drop it, or drop --scheduler.")
        from nearkin.cli.cluster import evaluate_on_cluster

        result = evaluate_on_cluster(scheduler, data, testing, roles, learning, sampling, layout)
        show_evaluation(result, as_json)
        return
    if report:
        check_output(report, [data, testing.test, layout.labels, testing.test_labels])
    train = loading.load_training(data, roles, layout)
    if testing.test is None:
        train, test = splitting.split(train, testing, sampling)
    else:
        sheet = testing.test_sheet or layout.sheet
        test = loading.load_test(
            testing.test, train.schema, replace(layout, labels=testing.test_labels, sheet=sheet)
        )
    train = splitting.at_most(train, sampling.max_train, sampling)
    test = splitting.at_most(test, testing.max_test, sampling)

    # Only now, so that a mistake in a file is reported before scikit-learn and Numba load.
    import_scikit_learn()
    from nearkin.cli.evaluation import fit_and_score

    result = fit_and_score(train, test, learning, sampling.seed, testing.show_predictions, report)
    show_evaluation(result, as_json)
