"""A pytest plugin that puts nearkin's names in the place of scikit-learn's."""

import sklearn.impute
import sklearn.neighbors

import nearkin

for name in set(nearkin.__all__) & set(sklearn.neighbors.__all__):
    setattr(sklearn.neighbors, name, getattr(nearkin, name))
sklearn.impute.KNNImputer = nearkin.KNNImputer
