"""`nearkin evaluate --report` as a whole process, beside a script that draws the like charts."""

import json
from functools import partial

from benchmarks.survey.jobs.commands import KNN, NEW, READ, TRAIN, command, race, write_files
from benchmarks.survey.jobs.files import FOLDER

# With the report's own limits on the rows of each chart, and one search for the whole curve.
CHARTS = """
import numpy as np, matplotlib
matplotlib.use("Agg")
import matplotlib.pyplot as plt
from sklearn.inspection import permutation_importance
from sklearn.manifold import TSNE
from sklearn.metrics import ConfusionMatrixDisplay, classification_report
figure, (matrix, curve, bars, plane) = plt.subplots(1, 4, figsize=(16, 4))
chances = model.predict_proba(X)
guess = model.classes_[chances.argmax(axis=1)]
ConfusionMatrixDisplay.from_predictions(y, guess, ax=matrix)
matrix.set_title(classification_report(y, guess, zero_division=0))
votes = labels.to_numpy()[model.kneighbors(X[:5000], 50)[1]][:, :, None] == model.classes_
curve.plot((model.classes_[votes.cumsum(axis=1).argmax(axis=2)] != y[:5000].to_numpy()[:, None]).mean(axis=0))
bars.barh(X.columns, permutation_importance(model, X[:2000], y[:2000], n_repeats=1).importances_mean)
shown = pd.concat([X, rows])[:1500]
colours = pd.concat([y, labels])[:1500].astype("category").cat.codes
plane.scatter(*TSNE(perplexity=7, max_iter=300, n_jobs=-1).fit_transform(shown).T, c=colours)
worst = np.argsort((guess == y).to_numpy() - chances.max(axis=1))[:6]
figure.suptitle(rows.iloc[model.kneighbors(X.iloc[worst])[1].ravel()].to_string())
figure.savefig({!r})
print((guess != y).sum())
"""


def report(size, rng):
    (shape, _), page = write_files(size, rng, fitted=False), FOLDER / "report.html"
    script = (
        KNN + READ(str(TRAIN)) + "rows, labels, model = X, y, KNN(n_jobs=-1).fit(X, y)\n" + READ(str(NEW))
    )

    def check(ours, theirs):
        errors = json.loads(ours)["errors"]
        assert abs(errors - int(theirs)) <= 2 + errors / 20  # the two break tied votes differently
        assert f"{errors:,} mistake" in page.read_text()
        assert page.read_text().count("<svg") >= 2

    ours = partial(command, "evaluate", TRAIN, "--test", NEW, "--plain", "--json", "--report", page)
    return race(shape, ours, script + CHARTS.format(str(FOLDER / "report.png")), check)


JOBS = {"nearkin evaluate --report": report}
