"""A track state, its way through field and material, and the Kalman steps on it."""
