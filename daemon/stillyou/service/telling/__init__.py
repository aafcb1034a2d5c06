"""From news to those who act on it: devices over MQTT, and integrations."""
