"""From frames and risk to an alert, and the outputs that it drives."""
