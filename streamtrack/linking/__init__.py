"""Links detections into a lineage. It is pure computation, and linker.py is where it begins.

These words are used throughout:

node       One detection in the window.
tracklet   Nodes of consecutive frames whose links are beyond doubt.
end        The last node of a tracklet, from which a link or a division may leave.
start      The first node of a tracklet, at which one may arrive.
join       A hypothesis that connects an end with one start (a link) or with two (a division).
repair     A hypothesis that the detector merged two cells, or split one, for a few frames.
frontier   The newest committed frame.
tick       The usual time between two frames.
"""
