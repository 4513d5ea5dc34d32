from streamtrack.runs.packing import FrameNote, UnpackedState, pack_frame, pack_update


def store_frame(writer, detections, update, state, diameter_px=None):
    with writer.transaction():
        writer.write_frame(pack_frame(FrameNote(0, "CPU", diameter_px), detections, update))
        writer.write_update(pack_update(update))
        writer.write_state(UnpackedState(update.provisional, state).packed())
