"""What the models do: a polynomial that stands in for the typing head, and a picture of a motion window."""
