"""Track states, the navigator and the propagator, and the Kalman filter's and smoother's steps."""
