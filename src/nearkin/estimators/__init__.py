"""The scikit-learn estimators: parameters and documentation around a `nearkin.predictors` model."""
