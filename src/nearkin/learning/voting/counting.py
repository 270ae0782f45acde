"""The compiled count of votes, for one rule or for every k and weighting at once."""

from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import inlined, kernel
from nearkin.search.index import TIE_BAND

WEIGHTINGS = ("uniform", "distance", "inverse_square", "linear", "quadratic", "exponential")
# Exponential, but beside a row at distance 0 the others keep only OFF_PEAK of their weight.
PEAKED, OFF_PEAK = "peaked exponential", 1e-3
KINDS = (*WEIGHTINGS, PEAKED)
_UNIFORM, _DISTANCE, _INVERSE_SQUARE, _LINEAR, _QUADRATIC, _EXPONENTIAL, _PEAKED = range(len(KINDS))
GIVEN = len(KINDS)  # a user's function has weighed each match already

# The linear and quadratic weights reach zero just past the k-th distance, so that the k-th row still votes.
REACH = 1.05


class NeighborBatch(NamedTuple):
    """For some queries, sorted lists that hold every row with a vote, but for a tallied last tie."""

    positions: np.ndarray  # of the queries in the whole job; -1 for one that comes again later
    offsets: np.ndarray
    distances: np.ndarray
    rows: np.ndarray
    tie_sums: np.ndarray  # empty, or for each query the tally of the tie that runs past the end of its list


class Output(NamedTuple):
    """What the training rows say about one target."""

    values: np.ndarray  # class numbers or values
    sample_weights: np.ndarray  # empty where every row fills one place
    class_weights: np.ndarray  # empty for regression
    tally_column: int  # where this target's sums start in a tally, whose column 0 is the mass


class Candidates(NamedTuple):
    """Each k, in rising order, with each weighting."""

    ks: np.ndarray
    kinds: np.ndarray
    bandwidths: np.ndarray
    nearest_wins: bool


class ResultArrays(NamedTuple):
    answers: np.ndarray  # (queries, candidates): a class number or a mean; NaN where nobody voted
    probabilities: np.ndarray  # empty, or zeroed (queries, classes), for one candidate
    shares: np.ndarray  # empty, or zeroed with an item for each match, for one candidate


# One query's voters and classes, as rows of two scratch arrays. Classes get slots in order of appearance.
_GAP, _MASS, _AMOUNT, _FILLED, _BAND, _TOTAL, _STRENGTH = range(7)
_MATCH, _SLOT, _SLOTS_SEEN, _CLASS, _FIRST_VOTER, _SLOT_OF_CLASS = range(6)


def make_scratch(size: int, weightings: int) -> tuple[np.ndarray, np.ndarray]:
    """Room for lists, and for classes, that number at most `size`."""
    return np.empty((_STRENGTH + weightings, size)), np.zeros((_SLOT_OF_CLASS + 1, size), np.int64)


@kernel
def measure_lists(
    distances: np.ndarray,
    rows: np.ndarray,
    sample_weights: np.ndarray,
    k: float,
    radii: np.ndarray,
    needs: np.ndarray,
) -> int:
    """Find each k-th distance (NaN if out of reach), and the list length that shows where its tie ends.

    Returns how many lists are shorter than that.
    """
    width = distances.shape[1]
    short = 0
    for query in range(len(distances)):
        radius, filled, need = np.nan, 0.0, width + 1
        for place in range(width):
            distance = distances[query, place]
            if distance > radius * (1 + TIE_BAND) or not distance < np.inf:
                need = place + 1
                break
            if filled < k * (1 - TIE_BAND):
                filled += sample_weights[rows[query, place]] if len(sample_weights) else 1.0
                if filled >= k * (1 - TIE_BAND):
                    radius = distance
        radii[query], needs[query] = radius, need
        short += need > width
    return short


@inlined
def _enrol(
    batch: NeighborBatch, query: int, output: Output, reals: np.ndarray, wholes: np.ndarray
) -> tuple[int, int]:
    """Copy a query's voters to the scratch arrays. Returns the numbers of voters and of slots."""
    classes = len(output.class_weights)
    voters, slots, filled = 0, 0 if classes else 1, 0.0
    for match in range(batch.offsets[query], batch.offsets[query + 1]):
        if not batch.distances[match] < np.inf:  # undefined distances sort last, and have no vote
            break
        row = batch.rows[match]
        mass = output.sample_weights[row] if len(output.sample_weights) else 1.0
        if mass == 0:
            continue
        filled += mass
        slot, amount = 0, mass
        if classes:
            label = int(output.values[row])
            slot = wholes[_SLOT_OF_CLASS, label]
            if slot >= slots or wholes[_CLASS, slot] != label:  # left over from an earlier query
                slot = wholes[_SLOT_OF_CLASS, label] = slots
                wholes[_CLASS, slot], wholes[_FIRST_VOTER, slot] = label, voters
                slots += 1
        else:
            amount *= output.values[row]
        reals[_GAP, voters], reals[_MASS, voters] = batch.distances[match], mass
        reals[_AMOUNT, voters], reals[_FILLED, voters] = amount, filled
        wholes[_MATCH, voters], wholes[_SLOT, voters], wholes[_SLOTS_SEEN, voters] = match, slot, slots
        voters += 1
    if len(batch.tie_sums):
        for label in range(classes):
            slot = wholes[_SLOT_OF_CLASS, label]
            if slot >= slots or wholes[_CLASS, slot] != label:
                wholes[_CLASS, slots], wholes[_FIRST_VOTER, slots] = label, voters
                slots += 1
    return voters, slots


@inlined
def exponential_strength(gap: float, nearest: float, bandwidth: float, peaked: bool) -> float:
    return (OFF_PEAK if peaked and nearest == 0 < gap else 1.0) * np.exp((nearest - gap) / bandwidth)


@inlined
def _weigh(kind: int, bandwidth: float, reals: np.ndarray, into: int, known: int, kth: int) -> None:
    """Weigh the voters up to the k-th. The first `known` were weighed for a smaller k."""
    nearest, radius = reals[_GAP, 0], reals[_GAP, kth]
    if kind == _LINEAR or kind == _QUADRATIC:  # noqa: SIM109
        step = 1 / max(radius, 1e-300)
        for voter in range(kth + 1):
            strength = REACH - reals[_GAP, voter] * step
            reals[into, voter] = strength if kind == _LINEAR else strength * strength
        return
    # Strengths are relative to the nearest voter's, so they neither overflow nor all vanish.
    for voter in range(known, kth + 1):
        gap = reals[_GAP, voter]
        if kind == _UNIFORM or gap == nearest:
            reals[into, voter] = 1.0
        elif kind >= _EXPONENTIAL:
            reals[into, voter] = exponential_strength(gap, nearest, bandwidth, kind == _PEAKED)
        else:
            strength = nearest / gap
            reals[into, voter] = strength if kind == _DISTANCE else strength * strength


@inlined
def _copy_given(given: np.ndarray, reals: np.ndarray, wholes: np.ndarray, into: int, kth: int) -> None:
    """Take a user's weights. Infinite ones share the whole vote."""
    infinite = False
    for voter in range(kth + 1):
        infinite |= given[wholes[_MATCH, voter]] == np.inf
    for voter in range(kth + 1):
        strength = given[wholes[_MATCH, voter]]
        reals[into, voter] = (1.0 if strength == np.inf else 0.0) if infinite else strength


@inlined
def _break_tie(reals: np.ndarray, wholes: np.ndarray, slots: int, floor: float, last: int) -> int:
    """Of the classes whose totals reach `floor`, pick the first of those with the nearest voter.

    Voters from number `last` on count as equally near, so 0 gives plainly the first class.
    """
    nearest, winner = np.inf, -1
    for slot in range(slots):  # the slots are in order of distance
        if reals[_TOTAL, slot] >= floor:
            gap = reals[_GAP, min(wholes[_FIRST_VOTER, slot], last)]
            nearest = min(nearest, gap)
            if gap <= nearest * (1 + TIE_BAND) and (winner < 0 or wholes[_CLASS, slot] < winner):
                winner = wholes[_CLASS, slot]
    return winner


@inlined
def _write_probabilities(
    reals: np.ndarray, wholes: np.ndarray, slots: int, top: float, out: np.ndarray
) -> None:
    """Give each group of tied totals, from the top down, one probability."""
    while top > 0:
        next_top = 0.0
        for slot in range(slots):
            total = reals[_TOTAL, slot]
            if total < top * (1 - TIE_BAND):
                next_top = max(next_top, total)
            elif total <= top:
                out[wholes[_CLASS, slot]] = top
        top = next_top
    whole = 0.0
    for label in range(len(out)):  # in an order that the length of the list cannot change
        whole += out[label]
    for label in range(len(out)):
        out[label] /= whole


@kernel
def count_votes(job: tuple, given: np.ndarray, scratch: tuple, start: int, stop: int) -> int:
    """Count the votes for queries start to stop. Returns how many answers nobody voted for.

    `job` is the fields of Ballots, Output, Candidates and Results in one plain tuple, which Numba takes
    several microseconds faster than named ones.
    """
    batch, output = NeighborBatch(*job[:5]), Output(*job[5:9])
    candidates, results = Candidates(*job[9:13]), ResultArrays(*job[13:])
    reals, wholes = scratch
    classifying, weightings = len(output.class_weights) > 0, len(candidates.kinds)
    only_answers = len(results.probabilities) == 0 and len(results.shares) == 0 and len(given) == 0
    silent = 0
    for query in range(start, stop):
        position = batch.positions[query]
        if position < 0:
            continue
        answers = results.answers[position]
        voters, all_slots = _enrol(batch, query, output, reals, wholes)
        if voters == 0:
            for candidate in range(len(answers)):
                answers[candidate] = np.nan
            silent += 1
            continue
        kth = weighed = 0
        for step in range(len(candidates.ks)):
            # Voters before `first` fill their places whole; those from `first` to `end` share the rest.
            k = candidates.ks[step]
            while kth + 1 < voters and reals[_FILLED, kth] < k * (1 - TIE_BAND):
                kth += 1
            first, end, radius = kth, kth + 1, reals[_GAP, kth]
            while first > 0 and reals[_GAP, first - 1] >= radius * (1 - TIE_BAND):
                first -= 1
            while end < voters and reals[_GAP, end] <= radius * (1 + TIE_BAND):
                end += 1
            tallied = end == voters and len(batch.tie_sums) > 0
            slots = all_slots if tallied else wholes[_SLOTS_SEEN, end - 1]
            if classifying and slots == 1 and only_answers and output.class_weights[wholes[_CLASS, 0]] > 0:
                for weighting in range(weightings):
                    answers[step * weightings + weighting] = wholes[_CLASS, 0]
                continue

            band_mass = batch.tie_sums[query, 0] if tallied else 0.0
            for slot in range(slots):
                column = output.tally_column + wholes[_CLASS, slot]
                reals[_BAND, slot] = batch.tie_sums[query, column] if tallied else 0.0
            for voter in range(first, first if tallied else end):
                band_mass += reals[_MASS, voter]
                reals[_BAND, wholes[_SLOT, voter]] += reals[_AMOUNT, voter]
            portion = min(1.0, (k - (reals[_FILLED, first - 1] if first else 0.0)) / band_mass)

            for weighting in range(weightings):
                strengths, kind = _STRENGTH + weighting, candidates.kinds[weighting]
                if kind == GIVEN:
                    _copy_given(given, reals, wholes, strengths, kth)
                else:
                    _weigh(kind, candidates.bandwidths[weighting], reals, strengths, weighed, kth)
                # Where all voters tie, any strength will do, and the k-th's may have underflowed.
                band_strength = portion * (reals[strengths, kth] if first or kind == GIVEN else 1.0)
                answer = np.nan
                if classifying:
                    for slot in range(slots):
                        reals[_TOTAL, slot] = band_strength * reals[_BAND, slot]
                    for voter in range(first):
                        reals[_TOTAL, wholes[_SLOT, voter]] += reals[strengths, voter] * reals[_MASS, voter]
                    top = whole = 0.0
                    for slot in range(slots):
                        total = reals[_TOTAL, slot] * output.class_weights[wholes[_CLASS, slot]]
                        reals[_TOTAL, slot], top, whole = total, max(top, total), whole + total
                    if 0 < whole < np.inf:
                        last = kth if candidates.nearest_wins else 0
                        answer = _break_tie(reals, wholes, slots, top * (1 - TIE_BAND), last)
                        if len(results.probabilities):
                            _write_probabilities(reals, wholes, slots, top, results.probabilities[position])
                else:
                    total, whole = band_strength * reals[_BAND, 0], band_strength * band_mass
                    for voter in range(first):
                        total += reals[strengths, voter] * reals[_AMOUNT, voter]
                        whole += reals[strengths, voter] * reals[_MASS, voter]
                    answer = total / whole
                answers[step * weightings + weighting] = answer
                silent += answer != answer
                for voter in range(end if len(results.shares) else 0):
                    share = reals[_MASS, voter] * (
                        reals[strengths, voter] if voter < first else band_strength
                    )
                    if classifying:
                        share *= output.class_weights[wholes[_CLASS, wholes[_SLOT, voter]]]
                    results.shares[wholes[_MATCH, voter]] = share / whole
            weighed = kth + 1
    return silent
