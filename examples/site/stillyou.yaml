http:
  origins: ["http://localhost:8000"]
