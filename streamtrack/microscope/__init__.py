"""Micro-Manager, through pymmcore-plus.

`attachment.py` tracks an acquisition that someone else runs: `observer.py` listens to it, and `frame_pusher.py` sorts
its images into frames. `acquisition.py` runs one for `streamtrack acquire`. `devices.py` is a simulated microscope.
"""
