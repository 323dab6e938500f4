"""Track following: the Kalman filter that extends seeds into candidates."""
