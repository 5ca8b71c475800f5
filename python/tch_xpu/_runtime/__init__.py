"""What a launch needs. `tch-xpu wheel` copies this folder into each wheel under another
name, so it imports only from itself."""
