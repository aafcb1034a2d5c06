"""The command line: thin commands, one module to a group."""
