"""Records as loggers and people save them."""
