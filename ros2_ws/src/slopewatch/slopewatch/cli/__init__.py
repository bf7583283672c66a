"""Argument parsing. Everything else is imported only when its command runs."""
