"""From tracks to the numbers of an experiment: growth, cycles, fates, motion and reporters, by well and condition."""
