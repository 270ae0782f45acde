from nearkin.cli import console
from nearkin.cli.options import AsJson, Learning, Report, Sampling, Testing
from nearkin.cli.presenting import show_evaluation
from nearkin.cli.startup import import_scikit_learn


def demo(learning: Learning, report: Report = None, as_json: AsJson = False) -> None:
    """Recognise handwritten digits, on data that ships with scikit-learn."""
    import_scikit_learn()
    import polars as pl
    from sklearn.datasets import load_digits

    from nearkin.cli.evaluation import fit_and_score
    from nearkin.cli.splitting import plan
    from nearkin.io.dataset import Dataset
    from nearkin.io.output import check_page
    from nearkin.io.raw import Places
    from nearkin.io.schema import Column, Schema

    if report:
        check_page(report, [])
    digits = load_digits()
    images = digits.images.astype("uint8")
    schema = Schema([Column("digit", "number", "target")], "classification", image_shape=images.shape[1:])
    places = Places.counting("image", len(images))
    data = Dataset("the demo", images, pl.Series("digit", digits.target), None, schema, places, {}, [])
    console.notice(f"{len(data):,} handwritten digits of 8 x 8 pixels (Alpaydin and Kaynak, UCI repository).")
    held_out = plan(data, None, Testing(), Sampling())
    show_evaluation(fit_and_score(held_out, learning, seed=0, list_rows=False, report=report), as_json)
    console.notice("Now try a file of your own: nearkin evaluate FILE")
