from typing import Annotated

from typer import Argument, Option

from nearkin.cli import console
from nearkin.cli.options import AsJson, LayoutFlags, ModelFile, keywords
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
    layout: LayoutFlags,
    as_json: AsJson = False,
) -> None:
    """Add rows to a saved model, correct them by their ids, or remove them.

    \b
    Examples:
      nearkin update loans.nearkin march.csv
      nearkin update loans.nearkin withdrawn.csv --remove
      nearkin update loans.nearkin --retune
    """
    from nearkin.cli.show_model import show_learned
    from nearkin.workflows.model import Model
    from nearkin.workflows.updating.changes import check_update_options

    check_update_options(data is not None, remove=remove, add=add, ids=ids or [], retune=retune)
    with locked(model_file):
        model = Model.load(model_file)
        model.update(data, remove=remove, add=add, id=ids, retune=retune, **keywords(layout)).save(model_file)
    assert model.last_update
    counts, size, summary = model.last_update.counts(), model.n_train, model.summary()
    if as_json:
        facts = {**counts, "not_found": len(model.last_update.not_found), "n_train": size, "retuned": retune}
        console.print_json({"model": model_file} | facts | summary)
        return
    for change, count in counts.items():
        if count:
            console.say(f"{change.capitalize()} {counted(count, 'row')}")
    if retune:
        show_learned(summary)
    console.say(f"Saved {model_file}, with {counted(size, 'row')}", "bold")
