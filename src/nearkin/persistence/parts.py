"""What each part of a model saves, and under which names.

The names on the left of this table are the file format. The classes and attributes on the right may change
freely. To change a name on the left, or to add a field, raise `FORMAT` and write a migration.
"""

from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from nearkin.metrics import resolve_metric
from nearkin.persistence.codec import Record
from nearkin.persistence.consistency import check_fields, check_sparse_width
from nearkin.predictors.params import KINDS, Params
from nearkin.predictors.predictor import Predictor
from nearkin.runtime.threads import thread_count
from nearkin.search import PrecomputedIndex, build_index


class Part(NamedTuple):
    home: str  # the class, which is imported only when a file needs it
    fields: dict[str, str]  # each field's attribute, which is also a keyword of the class

    def find(self) -> Any:
        module, _, name = self.home.rpartition(".")
        return getattr(import_module(f"nearkin.{module}"), name)


def _part(home: str, fields: str, **renamed: str) -> Part:
    """`fields` lists those whose attribute has the same name, and `renamed` gives the others' attributes."""
    return Part(home, {name: name for name in fields.split()} | renamed)


PARTS = {
    # Encoders
    "columns": _part("predictors.validation.Columns", "owner width names"),
    "matrix encoder": _part(
        "predictors.matrix.MatrixEncoder", "columns metric metric_params algorithm scaling unscaled"
    ),
    "scaling": _part("tables.encoding.scaling.Scaling", "offset spread"),
    "table encoder": _part(
        "predictors.table.encoder.TableEncoder",
        "columns table space scale metric metric_params ignored importances weight_unit "
        "folds unknown_columns blocks picture_model",
    ),
    "block": _part("tables.blocks.block.Block", "columns ngrams model centre spread weights offsets"),
    "n-grams": _part("tables.blocks.ngrams.NGrams", "buckets idf lengths words"),
    "pretrained model": _part("tables.blocks.pretrained.Pretrained", "name revision"),
    "table": _part("tables.columns.Table", "names columns formats axes"),
    "column format": _part(
        "tables.parsing.column.Column",
        "name kind decimal unit notation sentinel date_format keeps_na spellings",
    ),
    "learned space": _part("tables.encoding.spaces.LearnedSpace", "features curves fold_curves is_ensemble"),
    "scaled space": _part("tables.encoding.spaces.ScaledSpace", "features scaling"),
    "feature": _part("tables.encoding.features.Feature", "column aspect knots fill"),
    "similarity encoder": _part(
        "predictors.similarity.encoder.SimilarityEncoder", "columns table measures weights ignored unit"
    ),
    "measured numbers": _part("predictors.similarity.measures.Numbers", "columns centre spread knots ranks"),
    "measured categories": _part("predictors.similarity.measures.Categories", "columns levels"),
    "measured vectors": _part("predictors.similarity.measures.Vectors", "columns is_place centre spread"),
    "measured texts": _part("predictors.similarity.texts.Texts", "columns ngrams weights"),
    "imputation encoder": _part(
        "predictors.cleaning.imputing.ImputationEncoder", "columns imputer written ignored seed"
    ),
    "imputer": _part("predictors.cleaning.imputer.Imputer", "first second"),
    "imputation round": _part("predictors.cleaning.imputer.Round", "table votes"),
    "column vote": _part("predictors.cleaning.imputer.ColumnVote", "space k bandwidth"),
    "image encoder": _part("predictors.images.ImageEncoder", "columns intake"),
    "image intake": _part(
        "images.intake.Intake", "shape low high style papers faintest has_blanks white_level"
    ),
    "image style": _part(
        "images.style.Style", "paper ink ink_varies extent centre by_mass stroke thin_stroke"
    ),
    "prototype encoder": _part(
        "predictors.prototypes.encoder.PrototypeEncoder", "columns input axes prototypes"
    ),
    "prototype numbers": _part("predictors.prototypes.arrays.NumberInput", "scaling"),
    "prototype pictures": _part("predictors.prototypes.arrays.ImageInput", "intake straighten"),
    "prototype cells": _part("predictors.prototypes.tables.TableInput", "heading space shared"),
    "prototype axes": _part("learning.prototypes.axes.Axes", "centre directions weights"),
    # The one index that is more than its rows
    "image index": _part("images.index.ImageIndex", "images settings short_list hubness"),
    "image settings": _part("images.features.Settings", "straighten side cells tone signed distortion"),
    # Targets
    "targets": _part("predictors.targets.Targets", "encoded classes is_2d groups row_labels"),
    "encoded targets": _part(
        "learning.voting.encoded_targets.EncodedTargets", "class_weights values sample_weights"
    ),
    # The vote
    "vote": _part(
        "predictors.vote.FittedVote",
        "k weighting best_score cv_results temperature calibration outlier_labels",
    ),
    "weighting": _part("learning.voting.vote.Weighting", "name bandwidth members"),
    "rule": _part("learning.voting.vote.VoteRule", "k weighting tie_break radius"),
    "temperature": _part("learning.calibration.probabilities.TemperatureScaling", "power smoothing"),
    "calibration": _part(
        "learning.calibration.intervals.Calibration", "floors predictions ratios weights rows"
    ),
}
_NAMES = {f"nearkin.{part.home}": name for name, part in PARTS.items()}


def record_of(predictor: Predictor) -> Record:
    """Describe a model. Its parameters come first, so that an error names what the user gave."""
    is_image_index = predictor.kind.family == "images"
    params = predictor.params._replace(device="cpu")  # a model opens on the CPU
    fields = {
        **{name: getattr(params, name) for name in predictor.kind.params},
        "encoder": predictor.encoder,
        "index": predictor.index if is_image_index else predictor.index.rows,
        "targets": predictor.targets,
        "vote": predictor.vote,
        "findings": predictor.findings,
    }
    return Record(predictor.kind.name, {name: _described(value) for name, value in fields.items()})


def predictor_from(record: Record) -> Predictor:
    if record.kind not in KINDS:
        raise ValueError(f"{record.kind!r} is no known kind of model")
    fields = {name: _built(value) for name, value in record.fields.items()}
    encoder, index, *rest = map(fields.pop, ("encoder", "index", "targets", "vote", "findings"))
    if issparse(index):
        check_sparse_width(KINDS[record.kind].family, encoder, index.shape[1])
    if encoder.metric == "precomputed":
        index = PrecomputedIndex(index)
    elif KINDS[record.kind].family != "images":
        metric = resolve_metric(encoder.metric, encoder.metric_params)
        index = build_index(index, metric, thread_count(None), copy=False)
    params = Params(**{name: fields[name] for name in KINDS[record.kind].params})
    return Predictor(KINDS[record.kind], params, encoder, index, *rest)


def _described(value: Any) -> Any:
    """The value, with each part in it as a record."""
    if name := _NAMES.get(f"{type(value).__module__}.{type(value).__qualname__}"):
        fields = {field: _described(getattr(value, held)) for field, held in PARTS[name].fields.items()}
        if name == "encoded targets" and (weights := fields["class_weights"]):
            # A class number mostly fits in a byte.
            fields["values"] = fields["values"].astype(np.min_scalar_type(max(map(len, weights))))
        return Record(name, fields)
    if type(value) is dict:
        return {key: _described(item) for key, item in value.items()}
    return type(value)(map(_described, value)) if type(value) in (list, tuple) else value


def _built(value: Any) -> Any:
    """The value, with each record in it as a part."""
    if type(value) is dict:
        return {key: _built(item) for key, item in value.items()}
    if not isinstance(value, Record):
        return type(value)(map(_built, value)) if type(value) in (list, tuple) else value
    if value.kind not in PARTS:
        raise ValueError(f"{value.kind!r} is no known kind of object")
    part = PARTS[value.kind]
    fields = {name: _built(value.fields[name]) for name in part.fields}
    check_fields(value.kind, fields)
    return part.find()(**{part.fields[name]: held for name, held in fields.items()})
