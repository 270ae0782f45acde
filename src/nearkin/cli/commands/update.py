from typing import Annotated

from typer import Argument, Option

from nearkin.cli import console
from nearkin.cli.options import AsJson, Layout, ModelFile
from nearkin.cli.presenting import show_learned
from nearkin.cli.startup import learning_code
from nearkin.io.errors import counted, listed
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

    with locked(model_file), learning_code():
        from nearkin.cli import models, row_ids, update_files, updating

        model, changes = models.load(model_file), updating.Changes()
        updating.check_updatable(model, model_file)
        key = row_ids.choose_key(model.schema, model.ids, model.named_ids, ids)
        if data and remove:
            changes = updating.remove(model, update_files.read_removals(model, data, layout, key), key)
        elif data:
            rows = update_files.read_additions(model, data, layout)
            changes = updating.add_or_correct(model, rows, None if add else key)
        if retune:
            updating.retune(model)
        model.save(model_file)
    if changes.new_classes:
        console.notice(f"New among the classes: {listed(changes.new_classes)}.")
    if missed := changes.not_found:
        console.notice(f"The model lacks {counted(len(missed), 'listed row')}, the first at {missed[0]}.")
    counts = {name: getattr(changes, name) for name in ("added", "corrected", "removed")}
    size, summary = model.fitted.size, model.summary()
    if as_json:
        facts = {**counts, "not_found": len(missed), "n_train": size, "retuned": retune}
        console.print_json({"model": model_file} | facts | summary)
        return
    for change, count in counts.items():
        if count:
            console.say(f"{change.capitalize()} {counted(count, 'row')}")
    if retune:
        show_learned(summary)
    console.say(f"Saved {model_file}, with {counted(size, 'row')}", "bold")
