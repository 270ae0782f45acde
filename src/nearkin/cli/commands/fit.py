from pathlib import Path
from typing import Annotated

from typer import Option

from nearkin.cli import console
from nearkin.cli.options import AsJson, Data, Layout, Learning, Roles, Sampling
from nearkin.cli.presenting import show_model_summary
from nearkin.cli.startup import learning_code
from nearkin.io.errors import counted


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
    from nearkin.io.model_files.container import is_model_file
    from nearkin.io.output import check_output

    if output == "-":
        raise ValueError("a model is written to a file. Name one after -o, such as model.nearkin.")
    check_output(output, [data, layout.labels])
    file = Path(output).expanduser()
    if file.is_file() and file.stat().st_size and not is_model_file(file):
        raise ValueError(
            f"{output} is no model file, and fit would replace it. Remove it, or name another output."
        )
    train = splitting.at_most(loading.load_training(data, roles, layout), sampling.max_train, sampling)

    with learning_code():
        from nearkin.cli import models

        model = models.fit(train, learning, sampling.seed)
        model.save(output)
    summary, size, task = model.summary(), file.stat().st_size, str(train.task)
    if as_json:
        facts = {"task": task, "target": train.target, "n_train": len(train)}
        console.print_json({"model": output, "bytes": size} | facts | summary)
        return
    console.say(f"{task.capitalize()} of {train.target}, learned from {counted(len(train), 'row')}")
    show_model_summary(summary)
    console.say(f"Saved {output} ({size / 1e3:,.0f} kB)", "bold")
    kept = "prototypes" if learning.prototypes else "the training rows"
    console.notice(f"The file holds {kept}. Next: nearkin predict {output} DATA")
