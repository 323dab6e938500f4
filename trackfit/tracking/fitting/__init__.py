"""The final fit of tracks in layers: a Kalman filter and smoother."""
