"""Files that are damaged, or made to do harm."""

import json
import os
import pickle
import struct

import cv2
import numpy as np
import pytest
import tifffile
import zarr

from streamtrack import Live, StreamtrackError
from streamtrack.sources.axes import Choice
from streamtrack.sources.movies.tiff import read_tiff
from streamtrack.sources.polling import Following
from streamtrack.sources.zarr.source import ZarrSource
from tests.scenes import save_tiffs, save_zarr
from tests.sources.reading import Said, poll_frames, read_all, waited

MOVIE = np.random.default_rng(0).integers(1, 999, (5, 32, 48), np.uint16)
OBJECTS = {"dtype": "|O", "fill_value": None, "filters": [{"id": "vlen-bytes"}], "compressor": {"id": "pickle"}}


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.fixture(autouse=True)
def unguarded(monkeypatch):
    """Only some releases of numcodecs refuse to unpickle by themselves."""
    monkeypatch.setattr("numcodecs.pickles.ALLOW_UNSAFE_PICKLE_DECODE", True, raising=False)


def booby_trap(sign):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(sign),)

    return pickle.dumps(Trap())


@pytest.mark.parametrize(
    ("version", "codecs"),
    [
        (2, {"compressor": {"id": "pickle"}}),
        (2, {"filters": [{"id": "pickle"}]}),
        (2, OBJECTS),
        (3, {"codecs": [{"name": "bytes"}, {"name": "numcodecs.pickle", "configuration": {}}]}),
        (3, {"codecs": [{"name": "bytes"}, {"name": "numcodecs.zlib", "configuration": {"id": "pickle"}}]}),
    ],
)
def test_a_chunk_is_never_unpickled(version, codecs, tmp_path):
    store = save_zarr(tmp_path / "m.zarr", MOVIE[:1], zarr_format=version, compressors=None)
    edit(store / (".zarray" if version == 2 else "zarr.json"), **codecs)
    (store / ("0.0.0" if version == 2 else "c/0/0/0")).write_bytes(booby_trap(tmp_path / "ran"))
    with pytest.raises(StreamtrackError, match=r"metadata cannot be read|not pixels"):
        read_all(store)
    assert not (tmp_path / "ran").exists()


def test_nor_is_it_if_the_metadata_changes_while_the_store_is_followed(tmp_path):
    store = save_zarr(tmp_path / "m.zarr", MOVIE[:1], zarr_format=2)
    frames = waited(poll_frames(ZarrSource(store, Choice(), Following(1, 0.001, 0.01))))
    next(frames)
    edit(store / ".zarray", shape=MOVIE.shape, **OBJECTS)
    (store / "1.0.0").write_bytes(booby_trap(tmp_path / "ran"))
    with pytest.raises(StreamtrackError, match="not pixels"):
        list(frames)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("path", ["../other", "a/../../other", r"..\other", ".. /other", "C:other", "", ".", None])
@pytest.mark.parametrize("kind", ["image", "plate", "well", "series"])
def test_a_stores_metadata_leads_nowhere_else(kind, path, tmp_path):
    other = save_zarr(tmp_path / "other", MOVIE)
    path = str(other) if path is None else path
    ome = {
        "image": {"multiscales": [{"datasets": [{"path": path}]}]},
        "plate": {"plate": {"wells": [{"path": path}]}},
        "well": {"well": {"images": [{"path": path}]}},
        "series": {"bioformats2raw.layout": 3},
    }[kind]
    group = zarr.create_group(tmp_path / "m.zarr", attributes={"ome": ome})
    group.create_group("OME", attributes={"ome": {"series": [path]}})
    with pytest.raises(StreamtrackError, match="points outside"):
        read_all(tmp_path / "m.zarr")


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("version", [2, 3])
def test_consolidated_metadata_is_not_believed(version, tmp_path):
    zarr.create_group(store := tmp_path / "m.zarr", zarr_format=version)
    save_zarr(store / "site1", MOVIE[:2], zarr_format=version)
    zarr.consolidate_metadata(store)
    file = store / (".zmetadata" if version == 2 else "zarr.json")
    file.write_text(file.read_text().replace("site1", "../other"))
    save_zarr(tmp_path / "other", MOVIE, zarr_format=version)
    assert {name: len(frames) for name, frames in read_all(store).items()} == {"site1": 2}


def ome_tiff(file, planes="<TiffData/>", name="", doctype=""):
    xml = (
        f'<?xml version="1.0"?>{doctype}<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="own">'
        f'<Image ID="Image:0"><Description>{name}</Description><Pixels ID="Pixels:0" DimensionOrder="XYCZT" '
        f'Type="uint16" SizeX="48" SizeY="32" SizeC="1" SizeZ="1" SizeT="5">{planes}</Pixels></Image></OME>'
    )
    file.parent.mkdir(exist_ok=True)
    tifffile.imwrite(file, MOVIE, description=xml, metadata=None)
    return file


def test_ome_xml_leads_nowhere_else(tmp_path):
    tifffile.imwrite(tmp_path / "other.tif", MOVIE + 1)
    link = '<TiffData PlaneCount="5"><UUID FileName="{}">{}</UUID></TiffData>'.format
    for name in ("../other.tif", tmp_path / "other.tif"):
        file = ome_tiff(tmp_path / "set" / "m.ome.tif", link(name, "other"))
        for read in (read_all, read_tiff, lambda file: read_all(file.parent)):
            with pytest.raises(StreamtrackError, match="outside its folder"):
                read(file)
    # A file may remember where it was first saved.
    np.testing.assert_array_equal(read_all(ome_tiff(file, link("D:/m.ome.tif", "own")))["0"][0].image, MOVIE[0])


def test_an_ndtiff_index_leads_nowhere_else(tmp_path):
    with tifffile.TiffWriter(file := tmp_path / "m_NDTiffStack.tif") as writer:
        writer.filehandle.write(struct.pack("<III", 483729, 3, 0))
        writer.write(MOVIE[0], extratags=[(51123, "s", 0, '{"a": 1}', True)], metadata=None)
    texts = b"".join(struct.pack("<I", len(text)) + text for text in (b'{"time": 0}', b"../other.tif"))
    (tmp_path / "NDTiff.index").write_bytes(texts + struct.pack("<8I", 0, 48, 32, 1, 0, 0, 0, 0))
    with pytest.raises(StreamtrackError, match="outside its folder"):
        read_all(file)


@pytest.mark.parametrize("kind", ["a file", "a billion laughs"])
def test_xml_entities_are_not_followed(kind, tmp_path):
    (secret := tmp_path / "secret.xml").write_text('<Channel ID="Channel:0" Name="secret"/>')
    laughs = '<!ENTITY e0 "ha">' + "".join(f'<!ENTITY e{k + 1} "{f"&e{k};" * 10}">' for k in range(9))
    entities = f'<!ENTITY e9 SYSTEM "{secret.as_uri()}">' if kind == "a file" else laughs
    file, said = ome_tiff(tmp_path / "m.tif", "&e9;<TiffData/>", doctype=f"<!DOCTYPE OME [{entities}]>"), Said()
    assert len(read_all(file, said, axes="tyx")["0"]) == 5
    assert said.description.stack.channel_names == ()


@pytest.mark.parametrize(
    ("axes", "shape", "chunks", "words"),
    [
        ("tyx", (2, 10**6, 10**6), (1, 512, 512), "at most 536,870,912"),
        ("tyx", (2, 4, 4), (1, 4, 4), "at least 8 across"),
        ("tyx", (2, 20_000, 20_000), (1, 1, 1), "400,000,000 chunks in a frame"),
        ("tyx", (10**6, 2048, 2048), (10**6, 2048, 2048), "pixels in one piece"),
        ("tcyx", (2, 10**9, 32, 48), (1, 1, 32, 48), "1,000,000,000 channels"),
        ("tcyx", (2, 65, 32, 48), (1, 1, 32, 48), "at most 64 to measure"),
        ("ptyx", (10**9, 2, 32, 48), (1, 1, 32, 48), "1,000,000,000 positions"),
    ],
)
def test_a_store_that_claims_a_huge_shape_is_refused(axes, shape, chunks, words, tmp_path):
    zarr.create_array(tmp_path / "m.zarr", shape=shape, chunks=chunks, dtype="u2", dimension_names=list(axes))
    with pytest.raises(StreamtrackError, match=words):
        read_all(tmp_path / "m.zarr", channel="0")


def test_a_tiff_that_claims_a_huge_shape_is_refused(tmp_path):
    file, said = save_tiffs(tmp_path / "frames", MOVIE) / "t002.tif", Said()
    with tifffile.TiffFile(file, mode="r+") as tiff:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            tiff.pages.first.tags[tag].overwrite(10**6, dtype="I")
    assert list(read_all(file.parent, said)["0"]) == [0, 1, 3, 4]
    assert "claims 1000000 x 1000000 pixels" in said.warnings[0]
    with pytest.raises(StreamtrackError, match="claims 1000000 x 1000000 pixels"):
        read_tiff(file)


@pytest.mark.parametrize("damage", ["cut short", "a huge shape"])
def test_a_damaged_bmp_is_not_read_past_its_end(damage, tmp_path):
    colours = np.random.default_rng(0).integers(0, 255, (32, 48, 3), np.uint8)
    whole, said = cv2.imencode(".bmp", colours)[1].tobytes(), Said()
    (tmp_path / "t0.bmp").write_bytes(whole)
    huge = whole[:18] + struct.pack("<ii", 18_000, 18_000) + whole[26:]
    (tmp_path / "t1.bmp").write_bytes(whole[:2000] if damage == "cut short" else huge)
    (frame,) = read_all(tmp_path, said, channel="red")["0"].values()
    np.testing.assert_array_equal(frame.image, colours[..., 2])
    assert "Cannot read frame 1" in said.warnings[0]


def test_a_frame_number_of_a_billion_is_refused(tmp_path):
    array = zarr.create_array(tmp_path / "m.zarr", shape=(2 * 10**9, 32, 48), chunks=(1, 32, 48), dtype="u2")
    array[0] = MOVIE[0]
    assert list(read_all(tmp_path / "m.zarr")["0"]) == [0]  # room that is only set aside does no harm
    array[10**9] = MOVIE[1]
    folder = save_tiffs(tmp_path / "frames", MOVIE, [f"t{t}.tif" for t in (0, 1, 2, 3, 10**9)])
    for source in (tmp_path / "m.zarr", folder):
        with pytest.raises(StreamtrackError, match="must be below 10,000,000"):
            read_all(source)
    with Live(tmp_path / "run", detector=np.zeros_like) as live:
        for index in (0, 10**9, 1):
            live.push(MOVIE[0], index=index)
    assert live.wait().frames().frame.tolist() == [0, 1]
    assert "index is 1000000000" in live.wait().warnings()[0]
