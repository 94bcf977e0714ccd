# APP_KEY=… OPS_KEY=… docker compose -f deploy/compose.yaml up --build
name: sluice

x-sluice: &sluice
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  configs:
    - source: sluice
      target: /etc/sluice/sluice.toml
  depends_on: [redis]
  restart: unless-stopped
  # Above server.shutdown_grace.
  stop_grace_period: 30s

services:
  gateway:
    <<: *sluice
    command: [gateway]
    environment:
      REDIS_URL: redis://redis
      APP_KEY: ${APP_KEY:?Choose a secret for callers}
      OPS_KEY: ${OPS_KEY:?Choose a secret for operators}
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      test:
        [
          CMD,
          node,
          -e,
          "fetch('http://127.0.0.1:8080/readyz').then((reply) => process.exit(reply.ok ? 0 : 1))",
        ]
      interval: 10s
      start_period: 5m

  worker:
    <<: *sluice
    command: [worker, --ready-file, /tmp/ready]
    environment:
      REDIS_URL: redis://redis
    volumes: ["models:/data"]
    healthcheck:
      test: [CMD-SHELL, "find /tmp/ready -newermt '10 seconds ago' | grep -q ."]
      interval: 10s
      start_period: 5m

  redis:
    image: valkey/valkey:8
    # "no" still writes before each reply, which "everysec" does not promise.
    command: [valkey-server, --appendonly, "yes", --appendfsync, "no", --maxmemory-policy, noeviction]
    volumes: ["queue:/data"]
    restart: unless-stopped

configs:
  sluice:
    file: sluice.toml

volumes:
  models:
  queue:
