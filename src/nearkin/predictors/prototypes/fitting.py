"""Finds the prototypes: learned points, or real rows chosen by condensing (Hart) and editing (Wilson)."""

import math
from typing import Any

import numpy as np

from nearkin.images.intake import learn_intake
from nearkin.images.pixels import holds_images, without_lone_channel
from nearkin.learning.prototypes.axes import learn_axes
from nearkin.learning.prototypes.condensing import SQUARED, condense, edit, nearest_kept
from nearkin.learning.prototypes.training import find_members, learn_prototypes
from nearkin.learning.voting.encoded_targets import EncodedTargets
from nearkin.learning.voting.vote import Weighting
from nearkin.predictors.params import Kind, Params, TrainingData
from nearkin.predictors.predictor import Predictor
from nearkin.predictors.prototypes.arrays import ImageInput, NumberInput, require_finite
from nearkin.predictors.prototypes.encoder import PrototypeEncoder, in_blocks, take
from nearkin.predictors.prototypes.tables import as_table, learn_table_input
from nearkin.predictors.targets import Targets, read_targets
from nearkin.predictors.validation import Columns, read_training_matrix
from nearkin.predictors.vote import FittedVote
from nearkin.runtime.progress import unreported
from nearkin.runtime.threads import thread_count
from nearkin.search import build_index
from nearkin.tables.columns import TEXT, Table, kind_of
from nearkin.tables.encoding.fitting import find_identifiers, identifier_reasons, without_unused_values
from nearkin.tables.frames import has_names

_SAMPLED_ROWS = 6000  # on which the encoding is chosen
_NEIGHBORS = 12  # learned prototypes that vote on a query
_FEWEST_OF_A_CLASS = 5


def fit_prototypes(kind: Kind, params: Params, data: TrainingData) -> Predictor:
    with unreported():  # its searches are no progress on the user's queries
        return _fit(kind, params, data)


def _fit(kind: Kind, params: Params, data: TrainingData) -> Predictor:
    threads, random = thread_count(params.n_jobs), params.generator()
    rows, columns, source, ignored = _read_rows(kind.name, params, data.X)
    targets = read_targets(kind, params, data, rows.shape[0])
    labels, classes = targets.encoded.values[0].astype(np.intp), targets.public_classes
    count = _prototype_count(params, len(labels), len(classes))
    sample, learned = random.permutation(len(labels))[:_SAMPLED_ROWS], params.method == "learned"
    if source is None:
        used = rows.positions_without(ignored)
        source = learn_table_input(rows, used, targets.encoded, learned, random, threads)
    else:
        source = source.tuned(rows, sample, labels, threads)
    points, kept, axes = in_blocks(lambda block: source.encode(block, threads), rows), None, None

    if learned:
        rows = points if isinstance(source, ImageInput) else rows  # images are shown as straightened
        axes = learn_axes(points[sample], labels[sample])
        points = in_blocks(axes.apply, points)
        found = learn_prototypes(points, labels, count, random, axes.directions is None)
        axes = axes._replace(weights=axes.weights * found.weights)
        centres, owners, nearest = found.points * found.weights, found.labels, found.nearest
        members = find_members(nearest, centres, owners, points * found.weights, labels)
        shown = np.array([source.typical(take(rows, some)) for some in members])
        vote = FittedVote(min(_NEIGHBORS, len(owners)), Weighting("exponential", found.bandwidth))
    else:
        eligible = edit(points, labels, threads) if params.method == "edited" else np.arange(len(labels))
        kept = eligible[condense(points[eligible], labels[eligible], random, threads)]
        centres, owners, nearest = points[kept], labels[kept], nearest_kept(points, labels, kept, threads)
        shown, vote = source.as_array(take(rows, kept)), FittedVote(1)

    counts = np.bincount(nearest, minlength=len(owners))
    order = np.lexsort((-counts, owners))  # by class, and within a class the largest first
    shown = (without_lone_channel(shown) if shown.ndim == 4 else shown)[order]
    findings = {
        "n_samples_fit_": len(labels),
        "ignored_columns_": ignored,
        "prototype_labels_": classes[owners[order]],
        "prototype_counts_": counts[order],
        "prototype_rows_": None if kept is None else kept[order],
    }
    targets = Targets(EncodedTargets(owners[None, order], targets.encoded.class_weights), targets.classes)
    encoder = PrototypeEncoder(columns, source, axes, shown)
    index = build_index(centres[order], SQUARED, threads)
    return Predictor(kind, params, encoder, index, targets, vote, findings)


def _read_rows(owner: str, params: Params, X: Any) -> tuple[Any, Columns, Any, dict[str, str]]:
    """Give the rows, their columns, their kind of input (None for a table), and the ignored columns."""
    if holds_images(X):
        intake, images = learn_intake(X, thread_count(params.n_jobs))
        return images, Columns(owner, math.prod(intake.shape)), ImageInput(intake, straighten=False), {}
    if (table := as_table(X)) is None:
        rows, columns = read_training_matrix(X, owner)
        return require_finite(rows), columns, NumberInput(None), {}
    _refuse_text_alone(table, has_names(X))
    ignored = find_identifiers(table, has_names(X)) if params.drop_ids else {}
    columns = Columns.of_table(owner, table.names, has_names(X))
    return without_unused_values(table, ignored), columns, None, ignored


def _refuse_text_alone(table: Table, named: bool) -> None:
    """Each text would be a category of its own, and every new one would get the same answer."""
    if TEXT not in map(kind_of, table.columns):
        return
    from nearkin.tables.diagnostics.ids import last_resort_texts  # Polars is slow to import

    if texts := last_resort_texts(identifier_reasons(table, named), table.shape[1]):
        raise ValueError(
            f"Column {texts[0]!r} holds text that seldom repeats, which prototypes cannot use, and there is "
            "nothing else to learn from. Without prototypes, it is compared by its words."
        )


def _prototype_count(params: Params, rows: int, classes: int) -> int:
    wanted = params.n_prototypes
    if wanted == "auto":
        return max(math.isqrt(rows), _FEWEST_OF_A_CLASS * classes)
    if params.method != "learned":
        raise ValueError(f"method={params.method!r} keeps as many rows as it needs: leave n_prototypes out.")
    if wanted > rows:
        raise ValueError(f"{wanted:,} prototypes are more than the training rows (n_samples = {rows}).")
    if wanted < classes:
        raise ValueError(f"Each of the {classes:,} classes needs a prototype, so {wanted:,} is too few.")
    return int(wanted)
