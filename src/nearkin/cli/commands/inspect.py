from nearkin.cli import console
from nearkin.cli.options import AsJson, Data, Layout, Roles
from nearkin.cli.presenting import show_inspection


def inspect(data: Data, roles: Roles, layout: Layout, as_json: AsJson = False) -> None:
    """Show how a file is read: its layout, columns, target and task.

    \b
    Examples:
      nearkin inspect wine.csv
      nearkin inspect survey.xlsx --sheet 2024 --target satisfied --json
    """
    from nearkin.cli import loading
    from nearkin.cli.inspection import describe
    from nearkin.io.reader import read

    dataset = read(data, **loading.given(roles, layout))
    report = describe(dataset)
    if as_json:
        console.print_json(report)
        return
    aim = f"{dataset.task.capitalize()} of {dataset.target}" if dataset.task else "No labels"
    show_inspection(
        report, [f"{dataset.name}: {loading.size(dataset)}", loading.layout_in_words(dataset), aim]
    )
