"""Fitted tracks anywhere along their paths: on surfaces, on layers, and at perigees among their hits."""
