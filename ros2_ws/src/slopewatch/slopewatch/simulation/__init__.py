"""A physical slope and its imperfect sensors."""
