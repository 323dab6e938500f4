"""The passes of the search for detectors with strips, in which the filter branches until a track is determined."""
