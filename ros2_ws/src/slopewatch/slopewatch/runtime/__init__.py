"""What a running station needs besides ROS: a clock, saved state and worker threads."""
