"""The published methods for answering a challenge, as they were published, to compare the daemon's with."""
