"""The desktop guard. `guard` wires its parts together; `platform` says what they need from an operating system."""
