"""Track following: the Kalman filter that grows seeds into candidates."""
