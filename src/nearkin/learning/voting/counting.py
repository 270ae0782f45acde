"""The compiled kernels that count votes, for one rule or for many values of k and weightings at once.

Terms used here:

- A *match* is one entry of a query's sorted list of neighbours. A *voter* is a match with a finite distance
  and a sample weight above 0.
- The *tie* is the group of voters at the k-th distance, to within TIE_BAND. They share the weight that the
  nearer voters leave of k. A tie that is too long to list comes as sums: see `EncodedTargets.payload`.
- A voter's *strength* is the weight that its distance gives it.
- A *slot* numbers a class among those in one query's list, in order of appearance, so the work for a query
  does not grow with the number of classes. Regression has one slot.
"""

from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import inlined, kernel
from nearkin.search.index import TIE_BAND

WEIGHTINGS = ("uniform", "distance", "inverse_square", "linear", "quadratic", "exponential")
# Exponential weights, except that a row at distance 0 leaves the others only OFF_PEAK of their weight.
PEAKED, OFF_PEAK = "peaked exponential", 1e-3
# 1 / distance ** (1 / bandwidth): exponential weights on the logarithm of the distance.
POWER = "inverse power"
# The kernels know a weighting by its position in KERNEL_WEIGHTINGS.
KERNEL_WEIGHTINGS = (*WEIGHTINGS, PEAKED, POWER)
_UNIFORM, _DISTANCE, _INVERSE_SQUARE, _LINEAR, _QUADRATIC, _EXPONENTIAL, _PEAKED, _POWER = range(
    len(KERNEL_WEIGHTINGS)
)
# A kind for which the caller has computed each match's strength, for example with a user's function.
GIVEN = len(KERNEL_WEIGHTINGS)

# Linear and quadratic weights reach 0 at this multiple of the k-th distance, so the k-th row still votes.
REACH = 1.05


class NeighborBatch(NamedTuple):
    """The sorted neighbour lists of some queries, end to end. They hold every voter, except in a long tie."""

    positions: np.ndarray  # each query's index in the whole job, or -1 if a later batch has its full list
    offsets: np.ndarray  # query q's matches run from offsets[q] to offsets[q + 1]
    distances: np.ndarray
    rows: np.ndarray
    tie_sums: np.ndarray  # empty, or for each query the sums over the tie that runs past the end of its list


class Output(NamedTuple):
    """One target column of the training rows."""

    values: np.ndarray  # class numbers, or the values of a regression
    sample_weights: np.ndarray  # empty if all are 1
    class_weights: np.ndarray  # empty for regression
    tally_column: int  # where this target's columns start in `tie_sums`, whose column 0 is the total weight


class Candidates(NamedTuple):
    """The rules to count: each k with each weighting."""

    ks: np.ndarray  # in rising order
    kinds: np.ndarray  # for each weighting, its position in KERNEL_WEIGHTINGS, or GIVEN
    bandwidths: np.ndarray
    nearest_wins: bool  # whether a tie of classes goes to the one with the nearest voter, or to the lowest


class ResultArrays(NamedTuple):
    """What `count_votes` fills. The last two start as zeros, need a single candidate, and may be empty."""

    answers: np.ndarray  # (queries, candidates): a class number or a mean; NaN where no row voted
    probabilities: np.ndarray  # (queries, classes)
    shares: np.ndarray  # each match's share of its query's vote


# A query is counted in two scratch arrays, `floats` and `ints`. These constants name their rows.
# Rows of `floats` with an entry for each voter:
_VOTER_DISTANCE = 0
_WEIGHT = 1  # its sample weight
_AMOUNT = 2  # its sample weight, in regression times its target
_CUMULATIVE = 3  # the sample weights up to and including its own
_STRENGTH = 6  # the first of the last rows, one for each weighting
# Rows of `floats` with an entry for each slot:
_TIED = 4  # the amounts of the tied voters
_TOTAL = 5  # the vote for the class
# Rows of `ints` with an entry for each voter:
_MATCH = 0  # its position in the batch
_SLOT = 1
_SLOTS_SEEN = 2  # the number of slots in use up to and including this voter
# Rows of `ints` with an entry for each slot:
_CLASS = 3
_FIRST_VOTER = 4
# The row of `ints` with an entry for each class. It is never cleared, so entries are checked against _CLASS.
_SLOT_OF_CLASS = 5


def make_scratch(size: int, weightings: int) -> tuple[np.ndarray, np.ndarray]:
    """Allocate `floats` and `ints`. Neither a list's length nor the number of classes may exceed `size`."""
    return np.empty((_STRENGTH + weightings, size)), np.zeros((_SLOT_OF_CLASS + 1, size), np.int64)


@kernel
def measure_lists(
    distances: np.ndarray,
    rows: np.ndarray,
    sample_weights: np.ndarray,
    k: float,
    kth_distances: np.ndarray,
    needed_lengths: np.ndarray,
) -> int:
    """Check whether (queries, width) neighbour lists are long enough to vote. Returns how many are not.

    Fills `kth_distances` with the distance at which the sample weights add up to k, or NaN if they never do.
    Fills `needed_lengths` with the length that reaches one row past the tie, or with width + 1 if none does.
    """
    width = distances.shape[1]
    too_short = 0
    for query in range(len(distances)):
        kth_distance, cumulative, needed = np.nan, 0.0, width + 1
        for rank in range(width):
            distance = distances[query, rank]
            if distance > kth_distance * (1 + TIE_BAND) or not distance < np.inf:
                needed = rank + 1
                break
            if cumulative < k * (1 - TIE_BAND):
                cumulative += sample_weights[rows[query, rank]] if len(sample_weights) else 1.0
                if cumulative >= k * (1 - TIE_BAND):
                    kth_distance = distance
        kth_distances[query], needed_lengths[query] = kth_distance, needed
        too_short += needed > width
    return too_short


@inlined
def _load_voters(
    batch: NeighborBatch, query: int, output: Output, floats: np.ndarray, ints: np.ndarray
) -> tuple[int, int]:
    """Copy a query's voters to the scratch arrays. Returns the numbers of voters and of slots."""
    classes = len(output.class_weights)
    voters, cumulative = 0, 0.0
    slots = 0 if classes else 1
    for match in range(batch.offsets[query], batch.offsets[query + 1]):
        if not batch.distances[match] < np.inf:  # undefined distances sort last, and have no vote
            break
        row = batch.rows[match]
        weight = output.sample_weights[row] if len(output.sample_weights) else 1.0
        if weight == 0:
            continue
        cumulative += weight
        slot, amount = 0, weight
        if classes:
            label = int(output.values[row])
            slot = ints[_SLOT_OF_CLASS, label]
            if slot >= slots or ints[_CLASS, slot] != label:  # the class is new in this list
                slot = ints[_SLOT_OF_CLASS, label] = slots
                ints[_CLASS, slot], ints[_FIRST_VOTER, slot] = label, voters
                slots += 1
        else:
            amount *= output.values[row]
        floats[_VOTER_DISTANCE, voters], floats[_WEIGHT, voters] = batch.distances[match], weight
        floats[_AMOUNT, voters], floats[_CUMULATIVE, voters] = amount, cumulative
        ints[_MATCH, voters], ints[_SLOT, voters], ints[_SLOTS_SEEN, voters] = match, slot, slots
        voters += 1
    if len(batch.tie_sums):  # the unlisted part of the tie may hold any class
        for label in range(classes):
            slot = ints[_SLOT_OF_CLASS, label]
            if slot >= slots or ints[_CLASS, slot] != label:
                ints[_CLASS, slots], ints[_FIRST_VOTER, slots] = label, voters
                slots += 1
    return voters, slots


@inlined
def exponential_strength(distance: float, nearest: float, bandwidth: float, peaked: bool) -> float:
    """exp(-distance / bandwidth), relative to its value for the nearest voter."""
    factor = OFF_PEAK if peaked and nearest == 0 < distance else 1.0
    return factor * np.exp((nearest - distance) / bandwidth)


@inlined
def _set_strengths(kind: int, bandwidth: float, floats: np.ndarray, into: int, known: int, kth: int) -> None:
    """Fill row `into` with the strengths of the voters up to `kth`. The first `known` are there already."""
    nearest, kth_distance = floats[_VOTER_DISTANCE, 0], floats[_VOTER_DISTANCE, kth]
    if kind == _LINEAR or kind == _QUADRATIC:  # noqa: SIM109
        inverse = 1 / max(kth_distance, 1e-300)
        for voter in range(kth + 1):  # these depend on the k-th distance, so none can be reused
            strength = REACH - floats[_VOTER_DISTANCE, voter] * inverse
            floats[into, voter] = strength if kind == _LINEAR else strength * strength
        return
    # Strengths are relative to the nearest voter's, so they neither overflow nor all vanish.
    for voter in range(known, kth + 1):
        distance = floats[_VOTER_DISTANCE, voter]
        if kind == _UNIFORM or distance == nearest:
            floats[into, voter] = 1.0
        elif kind == _POWER:
            floats[into, voter] = (nearest / distance) ** (1 / bandwidth)
        elif kind >= _EXPONENTIAL:
            floats[into, voter] = exponential_strength(distance, nearest, bandwidth, kind == _PEAKED)
        else:
            strength = nearest / distance
            floats[into, voter] = strength if kind == _DISTANCE else strength * strength


@inlined
def _copy_strengths(given: np.ndarray, floats: np.ndarray, ints: np.ndarray, into: int, kth: int) -> None:
    """Fill row `into` from the caller's strengths. If any are infinite, those share the whole vote."""
    any_infinite = False
    for voter in range(kth + 1):
        any_infinite |= given[ints[_MATCH, voter]] == np.inf
    for voter in range(kth + 1):
        strength = given[ints[_MATCH, voter]]
        floats[into, voter] = (1.0 if strength == np.inf else 0.0) if any_infinite else strength


@inlined
def _winning_class(floats: np.ndarray, ints: np.ndarray, slots: int, least_total: float, last: int) -> int:
    """Of the classes with at least `least_total`, pick the one with the nearest voter, then the lowest.

    Voters from number `last` on count as equally near, so `last=0` simply picks the lowest class.
    """
    nearest, winner = np.inf, -1
    for slot in range(slots):  # the slots are in order of distance
        if floats[_TOTAL, slot] >= least_total:
            distance = floats[_VOTER_DISTANCE, min(ints[_FIRST_VOTER, slot], last)]
            nearest = min(nearest, distance)
            if distance <= nearest * (1 + TIE_BAND) and (winner < 0 or ints[_CLASS, slot] < winner):
                winner = ints[_CLASS, slot]
    return winner


@inlined
def _write_probabilities(
    floats: np.ndarray, ints: np.ndarray, slots: int, top: float, out: np.ndarray
) -> None:
    """Normalise the class totals, of which `top` is the largest. Totals that tie get equal probabilities."""
    while top > 0:  # one group of tied totals at a time, from the largest down
        next_top = 0.0
        for slot in range(slots):
            total = floats[_TOTAL, slot]
            if total < top * (1 - TIE_BAND):
                next_top = max(next_top, total)
            elif total <= top:
                out[ints[_CLASS, slot]] = top
        top = next_top
    all_votes = 0.0
    for label in range(len(out)):  # in class order, so that rounding does not depend on the list's length
        all_votes += out[label]
    for label in range(len(out)):
        out[label] /= all_votes


@kernel
def count_votes(job: tuple, given: np.ndarray, scratch: tuple, start: int, stop: int) -> int:
    """Count the votes on the batch's queries from `start` to `stop`. Returns how many answers got none.

    `job` is a NeighborBatch, an Output, Candidates and ResultArrays, joined into one plain tuple: Numba is
    slow to accept named tuples, which a single-row prediction would notice. `given` has each match's strength
    if the kind is GIVEN, and is otherwise empty.
    """
    batch, output = NeighborBatch(*job[:5]), Output(*job[5:9])
    candidates, results = Candidates(*job[9:13]), ResultArrays(*job[13:])
    floats, ints = scratch
    classifying, weightings = len(output.class_weights) > 0, len(candidates.kinds)
    only_answers = len(results.probabilities) == 0 and len(results.shares) == 0 and len(given) == 0
    unanswered = 0
    for query in range(start, stop):
        position = batch.positions[query]
        if position < 0:
            continue
        answers = results.answers[position]
        voters, all_slots = _load_voters(batch, query, output, floats, ints)
        if voters == 0:
            for candidate in range(len(answers)):
                answers[candidate] = np.nan
            unanswered += 1
            continue
        kth = known_strengths = 0  # both carry over from one k to the next
        for step in range(len(candidates.ks)):
            # Find the k-th voter, and the tie around it. Voters before the tie count in full.
            k = candidates.ks[step]
            while kth + 1 < voters and floats[_CUMULATIVE, kth] < k * (1 - TIE_BAND):
                kth += 1
            tie_start, tie_end, kth_distance = kth, kth + 1, floats[_VOTER_DISTANCE, kth]
            while tie_start > 0 and floats[_VOTER_DISTANCE, tie_start - 1] >= kth_distance * (1 - TIE_BAND):
                tie_start -= 1
            while tie_end < voters and floats[_VOTER_DISTANCE, tie_end] <= kth_distance * (1 + TIE_BAND):
                tie_end += 1
            tie_is_summed = tie_end == voters and len(batch.tie_sums) > 0
            slots = all_slots if tie_is_summed else ints[_SLOTS_SEEN, tie_end - 1]

            # A unanimous vote has the same answer under every weighting.
            if classifying and slots == 1 and only_answers and output.class_weights[ints[_CLASS, 0]] > 0:
                for weighting in range(weightings):
                    answers[step * weightings + weighting] = ints[_CLASS, 0]
                continue

            # Sum the tie, and find the fraction of it that brings the total sample weight to k.
            tie_weight = batch.tie_sums[query, 0] if tie_is_summed else 0.0
            for slot in range(slots):
                column = output.tally_column + ints[_CLASS, slot]
                floats[_TIED, slot] = batch.tie_sums[query, column] if tie_is_summed else 0.0
            for voter in range(tie_start, tie_start if tie_is_summed else tie_end):
                tie_weight += floats[_WEIGHT, voter]
                floats[_TIED, ints[_SLOT, voter]] += floats[_AMOUNT, voter]
            nearer_weight = floats[_CUMULATIVE, tie_start - 1] if tie_start else 0.0
            tie_fraction = min(1.0, (k - nearer_weight) / tie_weight)

            for weighting in range(weightings):
                strengths, kind = _STRENGTH + weighting, candidates.kinds[weighting]
                if kind == GIVEN:
                    _copy_strengths(given, floats, ints, strengths, kth)
                else:
                    bandwidth = candidates.bandwidths[weighting]
                    _set_strengths(kind, bandwidth, floats, strengths, known_strengths, kth)
                # If all voters tie, any strength will do, and the k-th's may have underflowed to 0.
                tie_strength = tie_fraction * (floats[strengths, kth] if tie_start or kind == GIVEN else 1.0)

                answer = np.nan
                if classifying:  # the class with the largest total
                    for slot in range(slots):
                        floats[_TOTAL, slot] = tie_strength * floats[_TIED, slot]
                    for voter in range(tie_start):
                        slot = ints[_SLOT, voter]
                        floats[_TOTAL, slot] += floats[strengths, voter] * floats[_WEIGHT, voter]
                    top = all_votes = 0.0
                    for slot in range(slots):
                        total = floats[_TOTAL, slot] * output.class_weights[ints[_CLASS, slot]]
                        floats[_TOTAL, slot] = total
                        top, all_votes = max(top, total), all_votes + total
                    if 0 < all_votes < np.inf:
                        last = kth if candidates.nearest_wins else 0
                        answer = _winning_class(floats, ints, slots, top * (1 - TIE_BAND), last)
                        if len(results.probabilities):
                            _write_probabilities(floats, ints, slots, top, results.probabilities[position])
                else:  # the weighted mean
                    total, all_votes = tie_strength * floats[_TIED, 0], tie_strength * tie_weight
                    for voter in range(tie_start):
                        total += floats[strengths, voter] * floats[_AMOUNT, voter]
                        all_votes += floats[strengths, voter] * floats[_WEIGHT, voter]
                    answer = total / all_votes
                answers[step * weightings + weighting] = answer
                unanswered += answer != answer  # NaN

                for voter in range(tie_end if len(results.shares) else 0):
                    strength = floats[strengths, voter] if voter < tie_start else tie_strength
                    share = floats[_WEIGHT, voter] * strength
                    if classifying:
                        share *= output.class_weights[ints[_CLASS, ints[_SLOT, voter]]]
                    results.shares[ints[_MATCH, voter]] = share / all_votes
            known_strengths = kth + 1
    return unanswered
