"""Statistics over arrays: means, intervals, bins and samples of rows, with one of each."""
