"""The daemon's HTTP side: health and metrics, the API, the gateway and the pages."""
