"""What lasts: users, devices, templates, events and counts, in SQLite or PostgreSQL. Never any raw input."""
