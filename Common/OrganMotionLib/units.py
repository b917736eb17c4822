"""Units as files and nodes name them."""

SECONDS_PER = {"s": 1, "sec": 1, "seconds": 1, "ms": 1e-3, "msec": 1e-3, "milliseconds": 1e-3, "us": 1e-6, "min": 60}
TO_RAS = {"lps": (-1, -1, 1), "ras": (1, 1, 1)}
