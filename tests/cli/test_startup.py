import subprocess
import sys

SCRIPT = """
import sys
from nearkin.cli.startup import learning_code
with learning_code():
    import nearkin.cli.evaluating.results, nearkin.cli.explaining, nearkin.cli.updating
    nearkin.KNeighborsClassifier, nearkin.AutoClassifier, nearkin.ImageClassifier, nearkin.PrototypeClassifier
assert not {"pandas", "scipy.stats", "sklearn.metrics", "sklearn.neighbors"} & set(sys.modules)

from sklearn.utils.fixes import _mode
assert _mode([1, 2, 2]).mode == 2
from sklearn import metrics, neighbors
assert metrics.roc_auc_score([0, 1, 0, 1], [1, 2, 3, 4]) == 0.75
assert neighbors.KNeighborsClassifier(1).fit([[0], [1]], [3, 4]).predict([[1]]) == 4
"""


def test_what_is_skipped_is_not_loaded_and_still_works():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)


# As a later scikit-learn might, the first of its modules takes a name from what is skipped.
TAKING_A_NAME = """
import sys
from nearkin.cli.startup import learning_code

class Taker:
    def find_spec(self, name, *_):
        if name == "sklearn":
            sys.meta_path.remove(self)
            from scipy.stats import rankdata
            print(rankdata([7, 3]))

sys.meta_path.insert(0, Taker())
with learning_code():
    assert "scipy.stats" in sys.modules
"""


def test_a_name_from_a_skipped_module_is_the_real_one():
    done = subprocess.run([sys.executable, "-c", TAKING_A_NAME], check=True, capture_output=True, text=True)
    assert done.stdout == "[2. 1.]\n"
