"""MOTA and IDF1 of boxes, as py-motmetrics counts them."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from streamtrack.evaluation.box_pairs import Pairs, contested, one_to_one, split_by_frame
from streamtrack.evaluation.matching import Scores
from streamtrack.truth.cells import Cells


def identity_scores(pairs: Pairs, truth: Cells, result: Cells) -> Scores:
    """Compute the CLEAR-MOT and identity scores from all the pairs that could match.

    MOTA = 1 - (FN + FP + IDSW) / GT,  IDF1 = 2 IDTP / (2 IDTP + IDFP + IDFN)
    """
    match_count, switch_count = _matches_and_switches(pairs, truth, result)
    missed_count = len(truth) - match_count
    false_count = len(result) - match_count
    idtp = _identity_true_positives(pairs, truth, result)
    return {
        "MOTA": 1 - (missed_count + false_count + switch_count) / len(truth) if len(truth) else None,
        "IDF1": 2 * idtp / (len(truth) + len(result)) if len(truth) else None,
        "IDP": idtp / len(result) if len(result) else None,
        "IDR": idtp / len(truth) if len(truth) else None,
        "IDSW": switch_count,
        "FN": missed_count,
        "FP": false_count,
    }


def _matches_and_switches(pairs: Pairs, truth: Cells, result: Cells) -> tuple[int, int]:
    """Match frame by frame, as CLEAR-MOT does, and count how often a true track changes its partner."""
    track_pairs = np.column_stack([truth.track_id[pairs.true_row], result.track_id[pairs.result_row]])
    is_contested = contested(pairs)
    last_partner: dict[int, int] = {}
    match_count = 0
    switch_count = 0
    for in_frame in split_by_frame(pairs, truth, np.ones(len(pairs), bool)):
        matched = track_pairs[in_frame[~is_contested[in_frame]]].tolist()
        rivals = in_frame[is_contested[in_frame]]
        if len(rivals):
            matched += _choose_among_rivals(pairs[rivals], track_pairs[rivals].tolist(), last_partner)
        match_count += len(matched)
        for true_id, result_id in matched:
            if last_partner.get(true_id, result_id) != result_id:
                switch_count += 1
            last_partner[true_id] = result_id
    return match_count, switch_count


def _choose_among_rivals(pairs: Pairs, track_pairs: list[list[int]], last_partner: dict[int, int]) -> list[list[int]]:
    """Let each true track keep its last partner while that still fits, and assign the rest one to one."""
    chosen = []
    used_true: set[int] = set()
    used_result: set[int] = set()
    for true_id, result_id in track_pairs:
        if last_partner.get(true_id) == result_id and result_id not in used_result:
            chosen.append([true_id, result_id])
            used_true.add(true_id)
            used_result.add(result_id)

    is_free = [true_id not in used_true and result_id not in used_result for true_id, result_id in track_pairs]
    free = np.flatnonzero(is_free)
    return chosen + [track_pairs[index] for index in free[one_to_one(pairs[free])]]


def _identity_true_positives(pairs: Pairs, truth: Cells, result: Cells) -> int:
    """Return IDTP: the most frames in which tracks agree, if each true track has one partner for the whole movie."""
    if not len(pairs):
        return 0
    true_track = np.unique(truth.track_id, return_inverse=True)[1]
    result_track = np.unique(result.track_id, return_inverse=True)[1]
    # Every true track gets a further column, which stands for no partner, so that a full matching exists.
    # Together those are worth half a frame, which the rounding at the end removes.
    true_tracks = np.arange(true_track.max() + 1)
    no_partner = true_tracks + result_track.max() + 1
    rows = np.append(true_track[pairs.true_row], true_tracks)
    columns = np.append(result_track[pairs.result_row], no_partner)
    weights = np.append(np.ones(len(pairs)), np.full(len(true_tracks), 0.5 / len(true_tracks)))
    frames_together = coo_array((weights, (rows, columns))).tocsr()
    return int(frames_together[min_weight_full_bipartite_matching(frames_together, maximize=True)].sum())
