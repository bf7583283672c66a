"""The torch network, its training and its export."""
