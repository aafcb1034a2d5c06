"""The daemon: config, MQTT, the embedded broker, the store, HTTP and metrics."""
