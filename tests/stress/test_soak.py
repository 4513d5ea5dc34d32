"""24 positions, every 5 minutes for 48 hours, followed as they are written."""

import numpy as np

from tests.stress.lab import culture, empty_store, ending, tracker

POSITIONS = 24


def test_memory_threads_and_open_files_stay_flat(witness, seed, full, tmp_path):
    length, burst = (576, 24) if full else (16, 2)
    movie = culture(seed, length + POSITIONS, (96, 96), 4)
    plate = np.lib.stride_tricks.sliding_window_view(movie, length, axis=0)[:POSITIONS].transpose(0, 3, 1, 2)
    array, held = empty_store(source := tmp_path / "plate.zarr", plate), []
    with tracker(source, "-o", witness.path, "--follow", "--frames", length) as process:
        for t in range(0, length, burst):
            if t:
                witness.wait_for(POSITIONS * t)
                every = [process, *process.children(recursive=True)]
                held.append(np.sum([(p.memory_info().rss / 1e6, p.num_threads(), _handles(p)) for p in every], axis=0))
            array[:, t : t + burst] = plate[:, t : t + burst]
        assert ending(process) == (0, "")
    witness.conclude()
    assert witness.frames() == [length] * POSITIONS and not witness.missing()
    _, early, late = (np.median(part, axis=0) for part in np.array_split(held, 3))
    print(f"\nMB, threads and open files, in the middle third: {early.round()}; in the last: {late.round()}")
    assert (late <= early * (1.05, 1, 1) + (0, 2, 4)).all()


def _handles(process):
    return process.num_fds() if hasattr(process, "num_fds") else process.num_handles()
