"""Scores a result against ground truth, ranks trackers, and searches for the settings that score best.

Begin at `evaluate.evaluate`. It lets `mask_matcher` or `box_matcher` pair the cells, and `comparison` score the pairs.
"""
