"""Recordings, training, evaluation and explanation. Heavy imports live only here."""
