"""Writes a trained network as one ONNX file that holds its card."""

from pathlib import Path

import numpy as np
import onnx
import torch

from streamtrack.detection.contract import METADATA_KEY, ModelCard
from streamtrack.detection.model import Model
from streamtrack.errors import StreamtrackError
from streamtrack.training.network import MULTIPLE_PX, Network


def export(network: Network, card: ModelCard, path: Path) -> None:
    """The file appears only after onnxruntime has run it and agreed with torch."""
    sides = {axis: MULTIPLE_PX * torch.export.Dim(name) for axis, name in ((2, "rows"), (3, "columns"))}
    program = torch.onnx.export(
        network,
        (torch.zeros(2, 1, 64, 96),),
        input_names=["image"],
        output_names=["maps"],
        dynamic_shapes=[{0: torch.export.Dim("batch"), **sides}],
        opset_version=18,
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    model.ir_version = 9
    graph = model.graph
    # The exporter's notes hold stack traces, with the paths of whoever trained.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
    onnx.helper.set_model_props(model, {METADATA_KEY: card.model_dump_json()})

    draft = path.with_name(f"{path.name}.partial")
    draft.write_bytes(model.SerializeToString())
    probe = np.random.default_rng(0).standard_normal((80, 128), "f4")
    with torch.no_grad():
        expected = network(torch.from_numpy(probe)[None, None])[0].numpy()
    difference = np.abs(Model(draft, "cpu").maps(probe) - expected).max()
    if not difference < 1e-2:
        raise StreamtrackError(f"The ONNX export differs from torch by {difference:.3g}; it is kept as {draft}.")
    draft.replace(path)
