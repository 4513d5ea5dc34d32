"""Trains the detector and the link weights. It is the only part of streamtrack that needs torch.

Begin with `train.py` for `streamtrack train`, or with `rebuild.py` for the bundled models. A picture goes this way:

1. `datasets/` reads it with its annotations, and `label_images` completes those.
2. `nuclei` and `whole_cells` augment it, or simulate one. `examples` and `targets` make a training example of it.
3. `fit` trains the `network` on such examples, `holdout` scores it, and `onnx_file` writes the model.

`links/` fits the link weights.
"""
