"""Setting a machine up, undoing that, and finding out what is wrong with it."""
