"""Writes movies (position, t, c, z, y, x) slowly with a streaming writer: stream_writer.py MOVIES.npy STORE STYLE

A plane of zeros is skipped where the writer can do that. A style with "cancelled" stops three frames early.
"""

import sys
import time

import numpy as np

movies, path, style = np.load(sys.argv[1]), sys.argv[2], sys.argv[3]
positions, count, channels, depth, height, width = movies.shape
planes = [
    (t, p, c, z)
    for t in range(count - 3 * ("cancelled" in style))
    for p, c, z in np.ndindex(positions, channels, depth)
]
time_chunk, channel_chunk = 2 if "deep" in style else 1, channels if "channels" in style else 1
z_chunk = depth if "stacks" in style else 1

if style.startswith("acquire-zarr"):
    import acquire_zarr as az

    def axis(name, kind, size, chunk, shard=1):
        return az.Dimension(name=name, kind=kind, array_size_px=size, chunk_size_px=chunk, shard_size_chunks=shard)

    kinds, shard = az.DimensionType, 2 if "shards" in style else 1
    axes = [axis("t", kinds.TIME, 0, time_chunk, shard), axis("c", kinds.CHANNEL, channels, channel_chunk)]
    axes += [axis("z", kinds.SPACE, depth, z_chunk), axis("y", kinds.SPACE, height, height // 2, 2)]
    axes += [axis("x", kinds.SPACE, width, width // 2)]
    keys = [f"site{p}/0" for p in range(positions)]
    arrays = [az.ArraySettings(output_key=key, dimensions=axes, data_type=np.uint16) for key in keys]
    stream = az.ZarrStream(az.StreamSettings(store_path=path, arrays=arrays))
    for t, p, c, z in planes:
        time.sleep(0.004)
        stream.append(movies[p, t, c, z], key=keys[p])
    stream.close()
elif style.startswith("ome-writers"):
    import ome_writers as ow

    wells = [{"name": f"fov{p}", "plate_row": "B", "plate_column": "2"} for p in range(positions)]
    settings = ow.AcquisitionSettings(
        root_path=path,
        dtype="uint16",
        format={"name": "ome-zarr", "backend": style.split()[1]},
        plate=ow.Plate(row_names=["A", "B"], column_names=["1", "2"]) if "plate" in style else None,
        dimensions=[
            ow.Dimension(name="t", type="time", count=count, chunk_size=time_chunk, scale=500, unit="millisecond"),
            ow.Dimension(
                name="p", type="position", coords=wells if "plate" in style else [f"site{p}" for p in range(positions)]
            ),
            ow.Dimension(name="c", type="channel", coords=["reporter", "H2B"], chunk_size=channel_chunk),
            ow.Dimension(name="z", type="space", count=depth, chunk_size=z_chunk, scale=2000, unit="nanometer"),
            ow.Dimension(name="y", type="space", count=height, chunk_size=height, scale=650, unit="nanometer"),
            ow.Dimension(name="x", type="space", count=width, chunk_size=width // 2, scale=650, unit="nanometer"),
        ],
    )
    with ow.create_stream(settings) as stream:
        for t, p, c, z in planes:
            time.sleep(0.004)
            if movies[p, t, c, z].any():
                stream.append(
                    movies[p, t, c, z],
                    frame_metadata={"delta_t": t / 2 + 0.01, "position_x": 100.0 * p, "position_y": 7.0},
                )
            else:
                stream.skip(frames=1)
else:
    import zarr

    shape, chunks = movies.shape[1:], (time_chunk, channel_chunk, z_chunk, height, width // 2)
    options = {"shape": shape, "chunks": chunks, "dtype": "u2", "dimension_names": list("tczyx")}
    arrays = {}
    for t, p, c, z in planes:
        time.sleep(0.004)
        if p not in arrays:
            arrays[p] = zarr.create_array(f"{path}/site{p}", **options)
        arrays[p][t, c, z] = movies[p, t, c, z]
