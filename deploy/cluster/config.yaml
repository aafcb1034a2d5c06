# The workers' config under Compose. Paths are those inside their containers.
database: postgresql://stillyou@postgres/stillyou

broker:
  url: mqtts://stillyou.example.org:8883
  ca_file: /run/secrets/tls/ca.crt
  password_file: /run/secrets/broker-password

cluster:
  nats_url: tls://stillyou.example.org:4222
  accounts_file: /etc/nats/accounts/users.conf
  reload_command: [sh, -c, kill -HUP 1] # workers share the process namespace of NATS

http:
  host: 0.0.0.0
  url: https://stillyou.example.org:8321
  cert_file: /run/secrets/tls/server.crt
  key_file: /run/secrets/tls/server.key
