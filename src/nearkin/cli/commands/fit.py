from pathlib import Path
from typing import Annotated

from typer import Option

from nearkin.cli import console
from nearkin.cli.options import AsJson, Data, LayoutFlags, LearningFlags, RoleFlags, SamplingFlags, keywords
from nearkin.io.errors import counted, listed


def run(
    data: Data,
    output: Annotated[str, Option("-o", "--output", metavar="MODEL", help="The model file to write.")],
    roles: RoleFlags,
    learning: LearningFlags,
    sampling: SamplingFlags,
    layout: LayoutFlags,
    as_json: AsJson = False,
) -> None:
    """Learn from all rows, and save the model.

    \b
    Examples:
      nearkin fit wine.csv --target quality -o wine.nearkin
      nearkin fit dating.txt --plain -k 3 --scale minmax -o dating.nearkin
      nearkin fit digits/ --prototypes 100 -o digits.nearkin
    """
    if output == "-":
        raise ValueError("a model is written to a file. Name one after -o, such as model.nearkin.")
    from nearkin.cli.show_model import show_model_summary
    from nearkin.workflows.describing import stored_columns
    from nearkin.workflows.fitting import fit
    from nearkin.workflows.model_files import check_model_output

    check_model_output(output, [data, layout.labels])
    model = fit(data, **keywords(roles, learning, sampling, layout))
    model.save(output)
    schema, size = model.schema, Path(output).expanduser().stat().st_size
    summary, columns, target = model.summary(), stored_columns(model), schema.target and schema.target.name
    if as_json:
        facts = {
            "model": output,
            "bytes": size,
            "task": schema.task,
            "target": target,
            "n_train": model.n_train,
        }
        console.print_json(facts | columns | summary)
        return
    console.say(f"{str(schema.task).capitalize()} of {target}, learned from {counted(model.n_train, 'row')}")
    show_model_summary(summary)
    console.say(f"Saved {output} ({size / 1e3:,.0f} kB)", "bold")
    kept, left_out = "prototypes" if learning.prototypes else "the training rows", columns["left_out_columns"]
    if not schema.image_shape:
        guessed = "" if model.named_ids else " (a guess, until --id names it)"
        kept += f": {listed(schema.feature_names)}, the target {listed([target])}"
        if model.grouping:
            kept += f", {'' if model.grouping.by_time else 'hashes of '}{listed([model.grouping.column])}"
        kept += f", and the id {listed(model.ids)}{guessed}" if model.ids else ", and no id"
    console.say(f"The file holds {kept}." + f" It holds no values of {listed(left_out)}." * bool(left_out))
    console.notice(f"Next: nearkin predict {output} DATA")
