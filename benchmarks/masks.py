"""Masks in, lineage out: streamtrack beside its peers, on clean and on degraded masks."""

from benchmarks import peers
from benchmarks.common import DIC, HELA, SIM, U373, cells, print_table


def rows(degraded):
    """Yield a row for each movie, with the scores of streamtrack and of each peer."""
    for movie in (*HELA, *SIM, *DIC, *U373):
        frames = movie.masks(degraded)
        theirs = (peers.as_result(frames, peers.link(peer, frames)[0], tidy=degraded) for peer in peers.PEERS)
        results = [movie.score(frames), *(movie.score_linked(result) for result in theirs)]
        yield [movie, *(" / ".join(cells(scores, "TRA", "division_F1", "whole_cycles")) for scores in results)]


if __name__ == "__main__":
    for degraded in (False, True):
        title = f"{'Degraded' if degraded else 'Clean'} masks: TRA / division F1 / whole cycles"
        print_table(title, ["Movie", "streamtrack", *peers.PEERS], rows(degraded))
