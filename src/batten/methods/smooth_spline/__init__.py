"""`smooth_spline`: the cubic smoothing spline."""
