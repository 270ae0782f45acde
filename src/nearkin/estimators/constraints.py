"""The allowed values of parameters that several estimators share."""

from numbers import Integral, Real
from typing import Any

from nearkin.estimators._compat import HasMethods, Interval, StrOptions
from nearkin.tables.encoding.scaling import SCALES

Constraints = dict[str, list[Any]]

COUNT = Interval(Integral, 1, None, closed="left")
RADIUS = Interval(Real, 0, None, closed="both")
THREADS: Constraints = {"n_jobs": [Integral, None]}
TIE_BREAK: Constraints = {"tie_break": [StrOptions({"lowest", "nearest"})]}
THRESHOLD: Constraints = {"threshold": [Interval(Real, 0, 1, closed="neither"), dict, None]}
SEARCH: Constraints = {
    "algorithm": [StrOptions({"auto", "ball_tree", "kd_tree", "brute"})],
    "leaf_size": [COUNT],
    "p": [Interval(Real, 0, None, closed="right"), None],
    "metric": [str, callable, HasMethods("pairwise")],
    "metric_params": [dict, None],
    "scale": [StrOptions(set(SCALES))],
    "device": [str],
    **THREADS,
}
