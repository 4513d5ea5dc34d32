"""Images in, lineage out, with the bundled models and no option given."""

from benchmarks.common import DIC, GOWT1, HELA, SIM, U373, Movie, cells, print_table

MEASURES = ("TRA", "DET", "SEG", "division_F1", "whole_cycles", "IDF1")
PSC = Movie("PSC", "PhC-C2DL-PSC", margin_px=25, frames_per_hour=6)
MSC = Movie("MSC", "Fluo-C2DL-MSC", margin_px=50, frames_per_hour=3)

if __name__ == "__main__":
    movies = (*HELA, *GOWT1, *SIM, *U373, *DIC, PSC, MSC)
    rows = ([movie, *cells(movie.score(movie.detect(), shapes=True), *MEASURES)] for movie in movies)
    print_table("The bundled models", ["Movie", *MEASURES], rows)
