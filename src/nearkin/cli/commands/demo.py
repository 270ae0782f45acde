from importlib.resources import files

from nearkin.cli import console
from nearkin.cli.evaluating.showing import show_evaluation
from nearkin.cli.options import AsJson, Learning, Report, Sampling, Testing
from nearkin.cli.startup import learning_code


def run(learning: Learning, report: Report = None, as_json: AsJson = False) -> None:
    """Recognise handwritten digits, on data that ships with scikit-learn."""
    import polars as pl

    from nearkin.cli.splitting import plan
    from nearkin.io.dataset import Dataset
    from nearkin.io.output import check_page
    from nearkin.io.raw import Places
    from nearkin.io.schema import Column, Schema

    if report:
        check_page(report, [])
    with learning_code():
        from nearkin.cli.evaluating.results import fit_and_score

        # Its own loader takes longer to import than the demo takes to run.
        packed = (files("sklearn") / "datasets" / "data" / "digits.csv.gz").read_bytes()
        table = pl.read_csv(packed, has_header=False)
        images, digits = table[:, :-1].to_numpy().astype("uint8").reshape(-1, 8, 8), table[:, -1]
        schema = Schema([Column("digit", "number", "target")], "classification", image_shape=(8, 8))
        places = Places.counting("image", count := len(images))
        data = Dataset("the demo", images, digits.alias("digit"), None, schema, places, {}, [])
        console.notice(f"{count:,} handwritten digits of 8 x 8 pixels (Alpaydin and Kaynak, UCI repository).")
        held_out = plan(data, None, Testing(), Sampling())
        show_evaluation(fit_and_score(held_out, learning, seed=0, list_rows=False, report=report), as_json)
    console.notice("Now try a file of your own: nearkin evaluate FILE")
