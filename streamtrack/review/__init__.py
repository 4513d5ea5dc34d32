"""The pages for reviewing a run and for annotating a movie, and their local server."""
