from pathlib import Path
from typing import Annotated

from typer import Option

from nearkin.cli import console
from nearkin.cli.options import AsJson, Data, Layout, Learning, Roles, Sampling
from nearkin.cli.presenting import show_model_summary
from nearkin.cli.startup import learning_code
from nearkin.io.errors import counted, listed


def run(
    data: Data,
    output: Annotated[str, Option("-o", "--output", metavar="MODEL", help="The model file to write.")],
    roles: Roles,
    learning: Learning,
    sampling: Sampling,
    layout: Layout,
    as_json: AsJson = False,
) -> None:
    """Learn from all rows, and save the model.

    \b
    Examples:
      nearkin fit wine.csv --target quality -o wine.nearkin
      nearkin fit dating.txt --plain -k 3 --scale minmax -o dating.nearkin
      nearkin fit digits/ --prototypes 100 -o digits.nearkin
    """
    from nearkin.cli import loading, splitting
    from nearkin.io.names import find_columns
    from nearkin.io.output import check_output
    from nearkin.io.sniffing import is_model_file

    if output == "-":
        raise ValueError("a model is written to a file. Name one after -o, such as model.nearkin.")
    check_output(output, [data, layout.labels])
    file = Path(output).expanduser()
    if file.is_file() and file.stat().st_size and not is_model_file(file):
        raise ValueError(
            f"{output} is no model file, and fit would replace it. Remove it, or name another output."
        )
    train = splitting.at_most(loading.load_training(data, roles, layout), sampling.max_train, sampling)
    names = [column.name for column in train.schema.columns]
    named_ids = find_columns(names, roles.id or [], "id") if train.ids else set()

    with learning_code():
        from nearkin.cli import models

        model = models.fit(train, learning, sampling.seed, list(named_ids))
        model.save(output)
    summary, size, task = model.summary(), file.stat().st_size, str(train.task)
    extras = [*model.ids, *([model.grouping.column] if model.grouping else [])]
    stored = [it.name for it in train.schema.columns if it.role in ("feature", "target") or it.name in extras]
    left_out = [name for name in names if name not in stored]
    if as_json:
        facts = {"task": task, "target": train.target, "n_train": len(train)}
        columns = {"stored_columns": stored, "left_out_columns": left_out, "ids": list(model.ids)}
        console.print_json({"model": output, "bytes": size} | facts | columns | summary)
        return
    console.say(f"{task.capitalize()} of {train.target}, learned from {counted(len(train), 'row')}")
    show_model_summary(summary)
    console.say(f"Saved {output} ({size / 1e3:,.0f} kB)", "bold")
    kept = "prototypes" if learning.prototypes else "the training rows"
    if not train.schema.image_shape:
        guessed = "" if model.named_ids else " (a guess, until --id names it)"
        kept += f": {listed(train.schema.feature_names)}, the target {listed([train.target])}"
        if model.grouping:
            kept += f", {'' if model.grouping.by_time else 'hashes of '}{listed([model.grouping.column])}"
        kept += f", and the id {listed(model.ids)}{guessed}" if model.ids else ", and no id"
    console.say(f"The file holds {kept}." + f" It holds no values of {listed(left_out)}." * bool(left_out))
    console.notice(f"Next: nearkin predict {output} DATA")
