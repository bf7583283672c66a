"""Readings, and the drivers and file formats that they come from."""
