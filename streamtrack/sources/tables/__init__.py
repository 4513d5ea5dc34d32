"""Tables of detections that another program made."""
