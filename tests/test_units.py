from xml.etree import ElementTree

import geff
import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr

from streamtrack import export, track
from streamtrack.units import SECONDS, convert
from tests.scenes import discs, division_at
from tests.sources.reading import Said, read_all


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


@pytest.mark.parametrize("unit", ["h", "hr", "hrs", "Hrs.", "hours"])
def test_hours_have_many_spellings(unit):
    assert convert(2, unit, SECONDS) == 7200


@pytest.mark.parametrize(
    ("unit", "pixels_per_unit", "pixel_size_um"),
    [
        ("cm", 72 / 2.54, None),
        ("cm", 118, None),
        ("inch", 96, None),
        ("inch", 1200, None),
        ("micron", 300 / 25_400, None),
        ("cm", 20_000, 0.5),
        ("inch", 50_800, 0.5),
        ("mm", 40, 25),
    ],
)
def test_a_resolution_for_printing_is_no_pixel_size(unit, pixels_per_unit, pixel_size_um, tmp_path):
    metadata = {"axes": "TYX", "unit": unit}
    movie = np.ones((2, 16, 16), np.uint8)
    tifffile.imwrite(tmp_path / "m.tif", movie, imagej=True, resolution=(pixels_per_unit,) * 2, metadata=metadata)
    said = Said()
    read_all(tmp_path / "m.tif", said)
    assert said.description.layout.calibration.pixel_size_um == pytest.approx(pixel_size_um)
