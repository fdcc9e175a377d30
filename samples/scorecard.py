"""A scorecard for late arrivals. More points are safer, and every 20 halve the odds of being late."""

import numpy as np
import pandas as pd

BASE = 500
# The points of each band, by its lower end. A backlog of -9 is the code for "no earlier flights".
BANDS = {
    "backlog": {-9: 41, 0: 38, 10: 27, 25: 18, 50: 0},
    "hour": {0: 11, 10: 6, 14: 0},
    "humidity": {0: 17, 60: 10, 85: 0},
    "distance": {0: 0, 1500: 14},
}
AIRPORTS = {"EWR": 0, "JFK": 6, "LGA": 7}


def points(flights: pd.DataFrame) -> pd.Series:
    total = BASE + flights["airport"].map(AIRPORTS).astype(float)
    for name, bands in BANDS.items():
        total += np.take(list(bands.values()), np.digitize(flights[name], list(bands)) - 1)
    return total
