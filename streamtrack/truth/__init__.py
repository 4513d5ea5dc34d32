"""Ground truth: annotated movies, for scoring and training.

Every format is read into one type, `ground_truth.GroundTruth`. `finding` tells the formats apart, and `ctc`, `ctmc`,
`mot`, `trackmate` and `runs` each read one of them.
"""
