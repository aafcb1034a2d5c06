"""What crosses the wire, as typed structs."""
