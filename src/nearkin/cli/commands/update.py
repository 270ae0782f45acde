from typing import Annotated

from typer import Argument, Option

from nearkin.cli import console
from nearkin.cli.options import AsJson, Layout, ModelFile
from nearkin.cli.presenting import show_learned
from nearkin.cli.startup import learning_code
from nearkin.io.errors import counted
from nearkin.io.output import locked

_ROWS = "The rows to add, correct or remove. - is standard input."


def run(
    model_file: ModelFile,
    data: Annotated[str | None, Argument(metavar="DATA", help=_ROWS)] = None,
    *,
    remove: Annotated[bool, Option("--remove", help="Remove these rows. Their ids are enough.")] = False,
    add: Annotated[bool, Option("--add", help="Take every row as new, whatever its id.")] = False,
    ids: Annotated[list[str] | None, Option("--id", metavar="COL", help="Match rows by this id.")] = None,
    retune: Annotated[bool, Option("--retune", help="Then learn the distance and the vote anew.")] = False,
    layout: Layout,
    as_json: AsJson = False,
) -> None:
    """Add rows to a saved model, correct them by their ids, or remove them.

    \b
    Examples:
      nearkin update loans.nearkin march.csv
      nearkin update loans.nearkin withdrawn.csv --remove
      nearkin update loans.nearkin --retune
    """
    if data is None and (remove or add or ids or not retune):
        raise ValueError("name a file of rows, or - for standard input. Only --retune works without one.")
    if add and (remove or ids):
        raise ValueError("--add matches no rows, so it does not go with --remove or --id.")

    counts = {"added": 0, "corrected": 0, "removed": 0, "not_found": 0}
    with locked(model_file), learning_code():
        from nearkin.cli import models, updating

        model = models.load(model_file)
        updating.check_updatable(model, model_file)
        if data and remove:
            counts |= updating.remove_listed(model, data, layout, ids)
        elif data:
            counts |= updating.add_or_correct(model, data, layout, ids, add)
        if retune:
            updating.retune(model)
        model.save(model_file)
    size, summary = model.fitted.size, model.summary()
    if as_json:
        console.print_json({"model": model_file, **counts, "n_train": size, "retuned": retune} | summary)
        return
    for change in ("added", "corrected", "removed"):
        if counts[change]:
            console.say(f"{change.capitalize()} {counted(counts[change], 'row')}")
    if retune:
        show_learned(summary)
    console.say(f"Saved {model_file}, with {counted(size, 'row')}", "bold")
