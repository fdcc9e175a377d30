"""What disparity and drift share: the gap between two sets of rows, and its split over the features."""
