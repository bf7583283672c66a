"""Back-tests and their scores."""
