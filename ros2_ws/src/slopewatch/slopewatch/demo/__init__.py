"""The demo: a broker and a relay of its own, and a view of a simulated failure."""
