import numpy as np
import pytest
import tifffile

from streamtrack.sources.folder.pictures import read_picture

LAYOUTS = [{}, {"tile": (32, 32)}, {"predictor": True}, {"bigtiff": True}, {"photometric": "miniswhite"}]


def noise(dtype):
    return np.random.default_rng(0).integers(0, 120, (70, 90)).astype(dtype)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2", "i2", "u4", "f2", "f4"])
def test_an_lzw_tiff_gives_the_pixels_that_were_written(tmp_path, dtype, layout):
    pixels = noise(dtype)
    tifffile.imwrite(tmp_path / "t0.tif", pixels, compression="lzw", rowsperstrip=8, **layout)
    _, read = read_picture(tmp_path / "t0.tif")
    assert read.dtype == pixels.dtype.newbyteorder("=")
    np.testing.assert_array_equal(read, pixels)


@pytest.mark.parametrize("share", [0.2, 0.5, 0.99])
def test_an_lzw_tiff_that_is_still_being_written_is_not_read(tmp_path, capfd, share):
    file = tmp_path / "t0.tif"
    tifffile.imwrite(file, noise("u2"), compression="lzw", rowsperstrip=8)
    content = file.read_bytes()
    file.write_bytes(content[: int(share * len(content))])
    with pytest.raises(RuntimeError, match="strip"):
        read_picture(file)
    assert capfd.readouterr() == ("", "")
