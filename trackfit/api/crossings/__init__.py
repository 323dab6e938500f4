"""Tracks on surfaces and on layers."""
