# PostgreSQL, NATS, two engines and an executor on one machine. docs/deployment.md shows how to write .env.

x-engine: &engine
  build: { context: .., dockerfile: deploy/Dockerfile }
  command: [serve, --roles, "api,engine"]
  environment:
    BATONFLOW_DATABASE: postgresql://batonflow:${POSTGRES_PASSWORD:?}@postgres:5432/batonflow
    BATONFLOW_NATS: nats://batonflow:${NATS_PASSWORD:?}@nats:4222
    BATONFLOW_TOKEN: ${BATONFLOW_TOKEN:?}
    BATONFLOW_SECRET_KEY: ${BATONFLOW_SECRET_KEY:?}
    BATONFLOW_TIMEZONE: ${BATONFLOW_TIMEZONE:?}
    BATONFLOW_PUBLIC_URL: ${BATONFLOW_PUBLIC_URL:-http://localhost:5210}
    BATONFLOW_METRICS_TOKEN: ${BATONFLOW_METRICS_TOKEN:-}
  depends_on:
    postgres: { condition: service_healthy }
    nats: { condition: service_started }
  restart: unless-stopped
  stop_grace_period: 60s

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: batonflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, batonflow]
      interval: 2s
      retries: 30
    restart: unless-stopped

  nats:
    image: nats:2
    command: [--config, /etc/nats/batonflow.conf, --jetstream, --store_dir, /data]
    environment:
      NATS_PASSWORD: '"${NATS_PASSWORD:?}"' # without the inner quotes, NATS may read it as a number
    volumes: [nats:/data, "./nats.conf:/etc/nats/batonflow.conf:ro"]
    restart: unless-stopped

  engine-1:
    <<: *engine
    ports: ["127.0.0.1:5210:5210"]

  engine-2:
    <<: *engine
    ports: ["127.0.0.1:5211:5210"]

  executor:
    build: { context: .., dockerfile: deploy/Dockerfile, target: scripts }
    command: [serve, --roles, executor]
    hostname: executor # runs find their files by it
    environment:
      BATONFLOW_NATS: nats://batonflow:${NATS_PASSWORD:?}@nats:4222
      BATONFLOW_METRICS_TOKEN: ${BATONFLOW_METRICS_TOKEN:-}
    volumes: [executor:/var/lib/batonflow]
    depends_on: [engine-1, engine-2] # so it stops first, while they can still record its results
    restart: unless-stopped
    stop_grace_period: 60s

volumes:
  postgres:
  nats:
  executor:
