"""Finds the cells in a frame.

Begin with `protocol.py`, which says what every detector offers. `outside/` runs Cellpose, StarDist and users' own
functions. The rest is streamtrack's own detector, whose steps `detector.py` calls in this order:

1. `selection` chooses the model and the cell diameter, from the votes that `examining` gives each frame.
2. `normalise` rescales the frame, and `model` runs the network on it, on the CPU or on a GPU (`device`, `gpu/`).
3. `decode` turns the network's output into ellipses and masks, and `debris` leaves out what is no cell.
4. In a z stack, `volumes` joins the cells of the planes.
"""
