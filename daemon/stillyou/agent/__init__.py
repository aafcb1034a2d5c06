"""The desktop agent: it turns typing into embeddings on the device, and locks the screen when the daemon says so."""
