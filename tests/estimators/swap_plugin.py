"""A pytest plugin that puts nearkin's names in the place of scikit-learn's."""

import sklearn.neighbors

import nearkin
from nearkin.estimators.base import KNeighborsBase

for name in set(nearkin.__all__) & set(sklearn.neighbors.__all__):
    setattr(sklearn.neighbors, name, getattr(nearkin, name))

# One test asks whether a class descends from this private one, to tell if it takes k or a radius.
sklearn.neighbors._base.KNeighborsMixin = KNeighborsBase
