"""`harness log fit`: a digital twin of the aircraft that made a log."""
