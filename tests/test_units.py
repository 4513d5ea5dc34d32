from xml.etree import ElementTree

import geff
import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr

from streamtrack import export, track
from tests.scenes import discs, division_at


def test_nanometres_and_milliseconds_are_converted_in_every_output(tmp_path):
    metadata = {"axes": "TYX", "TimeIncrement": 30_000, "TimeIncrementUnit": "ms"}
    metadata |= {f"PhysicalSize{axis}{unit}": value for axis in "XY" for unit, value in (("", 250), ("Unit", "nm"))}
    tifffile.imwrite(file := tmp_path / "m.ome.tif", np.array(list(map(discs, division_at(3, 8)))), metadata=metadata)
    run = track(None, tmp_path / "run", labels=file)
    for name in ("csv", "parquet", "geff", "trackmate", "napari", "labels"):
        export(run, name, tmp_path / name)

    for table in (run.table(), pd.read_csv(tmp_path / "csv"), pd.read_parquet(tmp_path / "parquet")):
        walker = table.query("frame == 2 and y_px > 200")[["x_um", "y_um", "time_s", "speed_um_per_min"]]
        np.testing.assert_allclose(walker, [[16, 55, 60, 1]])
    assert run.events().loc[0, ["x_um", "time_s"]].tolist() == pytest.approx([25, 90])
    axes = geff.read(tmp_path / "geff")[1].axes
    assert [(axis.scale, axis.scaled_unit) for axis in axes] == [(30, "second"), *[(0.25, "micrometer")] * 2]
    model = ElementTree.parse(tmp_path / "trackmate").find("Model")
    spots = {tuple(float(spot.get(f"POSITION_{axis}")) for axis in "XYT") for spot in model.iter("Spot")}
    assert ((16, 55, 60) in spots, model.get("spatialunits"), model.get("timeunits")) == (True, "micron", "sec")
    assert np.load(tmp_path / "napari")["scale"][-2:].tolist() == [0.25, 0.25]
    image = zarr.open_group(tmp_path / "labels").attrs["ome"]["multiscales"][0]
    assert image["datasets"][0]["coordinateTransformations"][0]["scale"] == [30, 0.25, 0.25]
    assert [axis["unit"] for axis in image["axes"]] == ["second", "micrometer", "micrometer"]
