"""Fits an Auto estimator, which learns its own distance and vote from a raw table."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearkin.learning.metric_learning.cross_fitting import cross_fit
from nearkin.learning.metric_learning.importances import permutation_importances
from nearkin.learning.metric_learning.training import FOLDS
from nearkin.learning.tuning.exponential_weights import typical_weight
from nearkin.metrics import resolve_metric
from nearkin.predictors.params import Kind, Params, TrainingData
from nearkin.predictors.predictor import Predictor
from nearkin.predictors.scaled_importances import can_shuffle, scaled_importances
from nearkin.predictors.table.embedded_pictures import embed_pictures
from nearkin.predictors.table.encoder import SPREAD_ROWS, TableEncoder
from nearkin.predictors.table.summary import wild_target_notices
from nearkin.predictors.table.targets import (
    damp_wild_targets,
    fill_unlabelled,
    with_weights_times,
    without_sentinel,
)
from nearkin.predictors.table.tuning import tune_vote
from nearkin.predictors.targets import Targets, read_targets
from nearkin.predictors.validation import Columns
from nearkin.runtime.arrays import shares_of
from nearkin.runtime.threads import thread_count
from nearkin.runtime.warn import warn
from nearkin.search import build_index
from nearkin.tables.blocks.columns import (
    divided_among_columns,
    fit_blocks,
    leading_columns,
    read_with_texts,
)
from nearkin.tables.blocks.pretrained import Pretrained, find_model
from nearkin.tables.columns import TEXT, Table, kind_of
from nearkin.tables.diagnostics.leaks import find_leaks
from nearkin.tables.diagnostics.warnings import (
    LeakWarning,
    WildTargetWarning,
    leak_notice,
)
from nearkin.tables.encoding.features import columns_of
from nearkin.tables.encoding.fitting import (
    draw_sample,
    find_identifiers,
    learn_space,
    scale_space,
    without_unused_values,
)
from nearkin.tables.encoding.missingness import unknown_if_missing
from nearkin.tables.encoding.spaces import LearnedSpace, ScaledSpace
from nearkin.tables.frames import has_names

# Other metrics, such as cosine or haversine, have a meaning only on the columns as they are.
_LEARNABLE = {"auto", "manhattan", "cityblock", "l1", "euclidean", "l2", "minkowski", "chebyshev"}
# An ensemble has four times the axes to store and search, so larger tables use the mean of its members.
_ENSEMBLE_ROWS, _ENSEMBLE_FEATURES = 20_000, 100


def fit_table(kind: Kind, params: Params, data: TrainingData) -> Predictor:
    if isinstance(params.class_weight, dict) and 0 in params.class_weight.values():
        raise ValueError(
            "class_weight must be above 0, or a row amid that class gets no vote. To take a class out, "
            f"drop its rows, or give them a sample_weight of 0. Got {params.class_weight}."
        )
    if kind.task == "regression" and data.y is not None:
        data = data._replace(y=without_sentinel(data.y))
    data, unlabelled = fill_unlabelled(data)
    table, texts, picture_model = _read_training(data.X, params)
    columns = Columns.of_table(kind.name, table.names, has_names(data.X))
    targets = read_targets(kind, params, data, table.shape[0])
    fitted = _fit(kind, params, columns, table, targets, {}, texts, picture_model)
    for notice in wild_target_notices(fitted.targets):
        warn(notice, WildTargetWarning)
    return replace(fitted, findings=fitted.findings | {"n_unlabelled_": unlabelled})


def refit_table(predictor: Predictor, encoder: TableEncoder) -> Predictor:
    """Learn everything anew from the rows that a model holds."""
    table, targets = encoder.table, with_weights_times(predictor.targets, encoder.weight_unit)
    of_texts = [it for it in encoder.blocks if kind_of(table.columns[it.columns[0]]) == TEXT]
    texts = {table.names[it.columns[0]]: it.model for it in of_texts}
    fitted = _fit(
        predictor.kind,
        predictor.params,
        encoder.columns,
        table,
        targets,
        encoder.emptied_columns,
        texts,
        encoder.picture_model,
    )
    return replace(fitted, findings=predictor.findings | fitted.findings)


def _read_training(X: Any, params: Params) -> tuple[Table, dict[str, Pretrained | None], Pretrained | None]:
    """Give the table, its columns of free text with their model, and the model if X holds pictures."""
    model = None if params.embed is None else find_model(params.embed)
    if model and model.takes_pictures:
        return embed_pictures(model, X), {}, model
    if model and getattr(X, "ndim", 2) > 2:
        raise ValueError(
            f"The model {model.name!r} embeds text, and not pictures. Try facebook/dinov2-small."
        )
    table, texts = read_with_texts(X, params.free_text)
    if model and not texts:
        raise ValueError(
            f"The model {model.name!r} embeds text, but no column holds free text. Name one as free text, or "
            "drop the model."
        )
    return table, dict.fromkeys(texts, model), None


def _fit(
    kind: Kind,
    params: Params,
    columns: Columns,
    table: Table,
    targets: Targets,
    emptied: dict[str, str],
    texts: dict[str, Pretrained | None],
    picture_model: Pretrained | None,
) -> Predictor:
    """Drop ids, check for leakage, learn or scale the space, and tune the vote.

    `emptied` names the ignored columns whose values an earlier fit did not keep. `texts` names the columns of
    free text, each with the model that embeds it, if any.
    """
    random, threads, weight_unit = params.generator(), thread_count(params.n_jobs), 1.0
    if targets.sample_weights is not None and params.given_k is None:  # only their proportions can matter
        weight_unit = typical_weight(targets.sample_weights)
        targets = with_weights_times(targets, 1 / weight_unit)
    encoded = targets.encoded
    encoded.require_enough_weight(params.given_k or 1)

    ignored = (find_identifiers(table, columns.names is not None, texts) if params.drop_ids else {}) | emptied
    table, used = without_unused_values(table, ignored), table.positions_without(ignored)
    sample = draw_sample(table, used, encoded, targets.groups, random)
    leaks = find_leaks(
        table, used, sample.rows, encoded.values[0], targets.classes is not None, targets.groups
    )
    for name in leaks:
        warn(leak_notice(name), LeakWarning)

    metric_name = "manhattan" if params.metric == "auto" else params.metric
    metric_params = ({"p": 2, "w": None} if metric_name == "minkowski" else {}) | (params.metric_params or {})
    metric = resolve_metric(metric_name, metric_params)
    space: LearnedSpace | ScaledSpace
    unknown = None
    learning = params.scale == "auto" and params.metric in _LEARNABLE
    blocks, table = fit_blocks(table, used, texts, learning, encoded, sample, random, threads)
    used = leading_columns(blocks, used)
    if learning and (learned := learn_space(table, used, encoded, sample, random, threads)):
        space, scale, folds = learned.space, "learned", learned.folds
        unknown = unknown_if_missing(table, columns_of(space.features), sample.rows, encoded)
        assert space.fold_curves is not None
        is_small = encoded.size <= _ENSEMBLE_ROWS and len(space.features) <= _ENSEMBLE_FEATURES
        left_out = cross_fit(learned.positions, space.fold_curves, folds, metric, threads)
        targets = damp_wild_targets(targets, params, left_out)
        vote = tune_vote(
            params, left_out, targets, sample, metric_name == "manhattan", FOLDS if is_small else 1
        )
        del left_out  # frees its four indexes before the last is built
        owners = np.array([feature.column for feature in space.features])
        importances = permutation_importances(
            learned.examples, space.fold_curves, owners, columns.width, random
        )
        space = space._replace(is_ensemble=vote.weighting.members > 1)
        index = build_index(space.points_at(learned.positions), metric, threads, params.device)
    else:
        scale = params.scale
        if scale == "auto":  # too few rows to learn from, or a metric that needs the columns as they are
            scale = "minmax" if learning else "none"
        space = scale_space(table, used, encoded, scale)
        index = build_index(space.points(table), metric, threads, params.device)
        targets = damp_wild_targets(targets, params, index)
        vote = tune_vote(params, index, targets, sample, as_learned=False)
        distinct, folds = table.take(sample.rows), None
        if can_shuffle(*table.shape):
            importances = scaled_importances(space, distinct, metric, encoded, sample, random)
        else:
            importances = space.spreads(distinct.thinned(SPREAD_ROWS))

    encoder = TableEncoder(
        columns,
        table,
        space,
        scale,
        metric_name,
        metric_params,
        ignored,
        shares_of(divided_among_columns(blocks, importances)),
        weight_unit,
        folds,
        unknown,
        blocks,
        picture_model,
    )
    findings = {"leaks_": leaks, "n_copies_": int(encoded.size - 1 - sample.duplicate_ids.max())}
    return Predictor(kind, params, encoder, index, targets, vote, findings)
