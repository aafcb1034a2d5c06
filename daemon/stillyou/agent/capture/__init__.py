"""From key presses to embeddings. `rhythm` runs where keys are read; `capture` and `models` run in the guard too."""
