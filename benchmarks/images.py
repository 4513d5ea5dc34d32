"""Images in, lineage out, with the bundled model and no option given."""

from benchmarks.common import GOWT1, HELA, SIM, cells, print_table

MEASURES = ("TRA", "DET", "SEG", "division_F1", "whole_cycles", "IDF1")

if __name__ == "__main__":
    rows = ([movie, *cells(movie.score(movie.detect(), shapes=True), *MEASURES)] for movie in (*HELA, *GOWT1, *SIM))
    print_table("The bundled model", ["Movie", *MEASURES], rows)
