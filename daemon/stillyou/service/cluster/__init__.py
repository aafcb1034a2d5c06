"""Several workers on one fleet: input from NATS JetStream, leases and the store in PostgreSQL."""
