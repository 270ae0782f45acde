import subprocess
import sys

SCRIPT = """
import sys
from nearkin.cli.startup import import_scikit_learn
import_scikit_learn()
import nearkin
nearkin.KNeighborsClassifier
assert not {"pandas", "scipy.stats", "scipy.optimize", "scipy.integrate"} & set(sys.modules)

from sklearn import metrics, preprocessing
assert metrics.roc_auc_score([0, 1, 0, 1], [1, 2, 3, 4]) == 0.75
assert metrics.label_ranking_average_precision_score([[1, 0]], [[1, 2]]) == 0.5
assert preprocessing.SplineTransformer().fit_transform([[0], [1]]).shape == (2, 7)
assert preprocessing.power_transform([[1], [2], [4]]).shape == (3, 1)
"""


def test_what_is_put_off_is_not_loaded_and_still_works():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
