"""The columns that every observation has. Moves keep them up to date."""

COMMON = (
    "target",
    "first",
    "second",
    "edited",
    "log_degree",
    "inverse_degree",
    "beside_first",
    "shared",
)
TARGET, FIRST, SECOND, EDITED, LOG_DEGREE, INVERSE_DEGREE, BESIDE_FIRST, SHARED = range(8)
FIXED = len(COMMON)  # where an observer's own columns start
BOUND = 10.0  # every value lies in [-BOUND, BOUND]
