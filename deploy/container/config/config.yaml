# The daemon's config under Compose. Paths are those inside its container.
broker:
  url: mqtts://stillyou.example.org:8883
  ca_file: /run/secrets/tls/ca.crt
  password_file: /var/lib/broker-login/password
  manage_accounts: true

http:
  host: 0.0.0.0
  url: https://stillyou.example.org:8321
  cert_file: /run/secrets/tls/server.crt
  key_file: /run/secrets/tls/server.key
