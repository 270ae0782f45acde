import os
from typing import Annotated, Literal

from typer import Option

from nearkin.cli import console
from nearkin.cli.options import AsJson, ModelFile
from nearkin.io.errors import counted, listed


def run(
    model_file: ModelFile,
    output: Annotated[str, Option("-o", "--output", metavar="DIR", help="The folder to write.")],
    to: Annotated[Literal["tensorflow"], Option(case_sensitive=False, help="The format.")] = "tensorflow",
    as_json: AsJson = False,
) -> None:
    """Write a model as a TensorFlow SavedModel, which runs without nearkin.

    \b
    Examples:
      nearkin export wine.nearkin --to tensorflow -o served/1
    """
    from nearkin.workflows.model import Model

    model = Model.load(model_file)
    columns, estimator = model.schema.feature_names, model.estimator
    # TensorFlow's notes on the processor and on oneDNN say nothing about this model.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    import nearkin.tensorflow

    nearkin.tensorflow.export(estimator, output, columns or None)
    if as_json:
        console.print_json({"format": to, "folder": output, "columns": columns})
        return
    console.say(f"Saved {output}", "bold")
    numbers = counted(estimator.n_features_in_, "number")
    console.say(f"It takes rows of {numbers}: {listed(columns) or 'the pixels, line by line'}.")
    console.notice(f"The folder holds the training rows. Open it with tf.saved_model.load({output!r}).")
