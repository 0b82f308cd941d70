"""Fitting and calibrating a model out of time."""
