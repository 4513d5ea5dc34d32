"""A program that writes a movie slowly, tile by tile: writer.py MOVIE.npy STORE STYLE"""

import sys
import time

import numpy as np
import zarr

movie, path, style = np.load(sys.argv[1]), sys.argv[2], sys.argv[3]
count, height, width = movie.shape
tile = (height // 2, width // 2)
if style == "tensorstore":
    import tensorstore

    layout = tensorstore.ChunkLayout(chunk_shape=(1, *tile))
    spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": path}}
    array = tensorstore.open(spec, create=True, dtype=movie.dtype, shape=movie.shape, chunk_layout=layout).result()
else:
    array = zarr.create_array(
        path,
        shape=(0 if "append" in style else count, height, width),
        dtype=movie.dtype,
        chunks=(1, height, width) if "strips" in style else (3 if "deep" in style else 1, *tile),
        config={"write_empty_chunks": "zeroed" in style},
        shards=(4, *tile) if "shards" in style else None,
        zarr_format=2 if "v2" in style else 3,
    )
if "zeroed" in style:
    array[:] = 0
    time.sleep(0.6)
for t, frame in enumerate(movie):
    if "append" in style:
        array.resize((t + 1, height, width))
    for rows in (np.s_[: tile[0]], np.s_[tile[0] :]):
        time.sleep(0.02)
        array[t, rows] = frame[rows]
