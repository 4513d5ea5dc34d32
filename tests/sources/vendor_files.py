"""Writes small ND2 and LIF files that the nd2 and liffile libraries accept."""

import struct

import numpy as np


def save_lif(file, series):
    """`series` gives uint16 arrays by name: (t, y, x) every 90 s, or (y, x). A pixel is 0.5 µm."""
    elements = ""
    blocks = b""
    for k, (name, pixels) in enumerate(series.items()):
        axes = zip(
            (1, 2, 4), ("m", "m", "s"), (0.5e-6, 0.5e-6, 90), pixels.shape[::-1], pixels.strides[::-1], strict=False
        )
        dimensions = "".join(
            f'<DimensionDescription DimID="{axis}" NumberOfElements="{size}" Origin="0" Length="{step * (size - 1)}" '
            f'Unit="{unit}" BitInc="0" BytesInc="{stride}"/>'
            for axis, unit, step, size, stride in axes
        )
        channel = (
            '<ChannelDescription DataType="0" ChannelTag="0" Resolution="16" NameOfMeasuredQuantity="" Min="0" '
            'Max="65535" Unit="" LUTName="Green" IsLUTInverted="0" BytesInc="0" BitInc="0"/>'
        )
        elements += (
            f'<Element Name="{name}"><Data><Image><ImageDescription><Channels>{channel}</Channels>'
            f"<Dimensions>{dimensions}</Dimensions></ImageDescription></Image></Data>"
            f'<Memory Size="{pixels.nbytes}" MemoryBlockID="MemBlock_{k}"/></Element>'
        )
        block_id = f"MemBlock_{k}"
        blocks += struct.pack("<IIBQBI", 0x70, 0, 0x2A, pixels.nbytes, 0x2A, len(block_id))
        blocks += block_id.encode("utf-16-le") + pixels.tobytes()
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project"><Data/>'
        f"<Children>{elements}</Children></Element></LMSDataContainerHeader>"
    )
    file.write_bytes(struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le") + blocks)
    return file


def save_nd2(file, pixels, pixel_size_um=None):
    """`pixels` is uint16 with the axes t, p, z, c, y, x. Frames are 60 s apart, and each picture takes 1 s."""
    frames, positions, planes, channels, height, width = pixels.shape
    pictures = pixels.reshape(-1, channels, height, width)
    points = {f"i{p:010}": {"dPosX": 100.0 * p, "dPosY": 50.0, "dPosName": f"well{p}"} for p in range(positions)}
    loops = [
        (1, {"uiCount": frames, "dStart": 0.0, "dPeriod": 60_000.0, "dDuration": 0.0}),
        (2, {"uiCount": positions, "Points": points}),
        (4, {"uiCount": planes, "dZStep": 2.0}),
    ]
    experiment = {}
    for kind, parameters in reversed(loops):
        if parameters["uiCount"] > 1:
            inner = {"ppNextLevelEx": {"i0000000000": experiment}} if experiment else {}
            experiment = {"eType": kind, "uLoopPars": parameters} | inner
    attributes = {
        "uiWidth": width,
        "uiWidthBytes": 2 * width * channels,
        "uiHeight": height,
        "uiComp": channels,
        "uiBpcInMemory": 16,
        "uiBpcSignificant": 16,
        "uiSequenceCount": len(pictures),
        "uiTileWidth": width,
        "uiTileHeight": height,
        "eCompression": 2,
        "dCompressionParam": 0.0,
        "ePixelType": 1,
        "uiVirtualComponents": channels,
    }
    probe = {"m_sName": "dye"}
    named = {
        f"a{c}": {"sDescription": f"dye{c}", "uiCompCount": 1, "pFluorescentProbe": probe} for c in range(channels)
    }
    picture = {
        "bCalibrated": bool(pixel_size_um),
        "dCalibration": pixel_size_um or 0.0,
        "dTimeAbsolute": 2460000.5,
        "sPicturePlanes": {"uiCount": channels, "sPlaneNew": named},
    }
    times_ms = 60_000.0 * np.arange(frames)[:, None] + 1000 * np.arange(positions * planes)
    chunks = {
        "ImageAttributesLV!": _encoded("SLxImageAttributes", attributes),
        "ImageMetadataLV!": _encoded("SLxExperiment", experiment),
        "ImageMetadataSeqLV|0!": _encoded("SLxPictureMetadata", picture),
        "CustomData|AcqTimesCache!": times_ms.tobytes(),
    }
    for number, stored in enumerate(pictures):
        chunks[f"ImageDataSeq|{number}!"] = bytes(8) + np.moveaxis(stored, 0, -1).tobytes()

    content = bytearray(_chunk("ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0")))
    index = b""
    for name, data in chunks.items():
        index += name.encode() + struct.pack("<QQ", len(content), len(data))
        content += _chunk(name, data, name_length=4072 if name.startswith("ImageDataSeq") else None)
    index += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(content))
    file.write_bytes(content + _chunk("ND2 FILEMAP SIGNATURE NAME 0001!", index))
    return file


def _chunk(name, data, name_length=None):
    padded = name.encode().ljust(name_length or 0, b"\0")
    return struct.pack("<IIQ", 0x0ABECEDA, len(padded), len(data)) + padded + data


def _encoded(name, value):
    """Nikon's binary form of a named value."""
    kind = {bool: 1, int: 3, float: 6, str: 8, dict: 11}[type(value)]
    head = struct.pack("<BB", kind, len(name) + 1) + f"{name}\0".encode("utf-16-le")
    if isinstance(value, dict):
        items = b"".join(_encoded(*item) for item in value.items())
        return head + struct.pack("<IQ", len(value), len(head) + 12 + len(items)) + items + bytes(8 * len(value))
    if isinstance(value, str):
        return head + f"{value}\0".encode("utf-16-le")
    return head + struct.pack({1: "<?", 3: "<I", 6: "<d"}[kind], value)
