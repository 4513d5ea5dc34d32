"""Keeps the server of the review page or the annotation page up until the user stops it."""

import contextlib
import os
import signal
import sys
import threading
import time
import webbrowser

from streamtrack.review.backend import Subject
from streamtrack.review.server import serving


def serve(subject: Subject, port: int, browser: bool) -> None:
    """Serve a page and print its address, and open it if `browser` is set. It returns on Ctrl-C or SIGTERM."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with serving(subject, port) as address, contextlib.suppress(KeyboardInterrupt):
        print(f"Open {address}\nEach edit is saved as it is made. Ctrl-C stops.", flush=True)
        # Without a screen, a text browser would take over the terminal.
        if browser and _has_screen():
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        while True:
            time.sleep(1)


def _has_screen() -> bool:
    return sys.platform != "linux" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ
