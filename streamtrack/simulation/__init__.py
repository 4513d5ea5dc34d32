"""Simulates time-lapse movies whose true lineage is known. The same seed always gives the same movie.

Begin with `movie.py`, which yields the frames. The other modules fall into three groups:

- The cells move and divide in `culture`, `sheet`, `rods`, `yeast` and `embryo`.
- `camera` draws fluorescent nuclei, and `specimen` and `contrast` draw whole cells.
- `flawed_detector` and `flawed_masks` skip the pictures, and give detections with a detector's usual mistakes.
"""
