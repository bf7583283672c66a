"""The ROS 2 nodes: each converts a message, calls the library and publishes."""
