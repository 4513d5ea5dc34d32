"""Keeps a frame on an NVIDIA GPU from raw pixels to masks, by running the steps around the network as graphs."""
