"""From hops to events. No I/O and no clock: time is an argument."""
