"""The daemon's side of MQTT: its link to a broker, the embedded broker, and accounts on an external one."""
