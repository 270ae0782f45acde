"""Fits a predictor of any kind."""

from nearkin.predictors.params import KINDS, Params, TrainingData
from nearkin.predictors.predictor import Predictor


def fit_predictor(name: str, params: Params, data: TrainingData) -> Predictor:
    """Fit the model of the estimator with this name. Only the code of its own family is imported."""
    kind = KINDS[name]
    match kind.family:
        case "matrix":
            from nearkin.predictors.matrix import fit_matrix as fit
        case "table":
            from nearkin.predictors.table.fitting import fit_table as fit
        case "similarity":
            from nearkin.predictors.similarity.fitting import fit_similarity as fit
        case "images":
            from nearkin.predictors.images import fit_images as fit
        case "prototypes":
            from nearkin.predictors.prototypes.fitting import fit_prototypes as fit
        case "density":
            from nearkin.predictors.density import fit_density as fit
        case "outliers":
            from nearkin.predictors.outliers import fit_outliers as fit
        case "imputer":
            from nearkin.predictors.imputation import fit_imputer as fit
        case "table imputer":
            from nearkin.predictors.cleaning.imputing import fit_table_imputer as fit
    return fit(kind, params, data)
