"""Translates transforms into the daemon's steps, and runs the rest in Python."""
