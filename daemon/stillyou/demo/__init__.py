"""Simulated people, and the show that they put on. They are no measure of accuracy."""
