# Quiesce on PostgreSQL and Redis. docs/deployment.md says what to put in .env.
name: quiesce

x-quiesce: &quiesce
  build: .
  read_only: true
  tmpfs: [/tmp]
  init: true
  environment:
    QUIESCE_DATABASE_URL: postgresql://quiesce:${POSTGRES_PASSWORD:?set it in .env}@postgres/quiesce
    REDIS_URL: redis://redis
    QUIESCE_SECRET_KEY: ${QUIESCE_SECRET_KEY:?set it in .env}
    QUIESCE_SECRET_KEY_FALLBACKS: ${QUIESCE_SECRET_KEY_FALLBACKS:-}
    QUIESCE_PUBLIC_URL: ${QUIESCE_PUBLIC_URL:-http://127.0.0.1:8000}
  env_file: [{ path: .env, required: false }] # Any other setting, such as QUIESCE_LOG_FORMAT.
  depends_on:
    migrate: { condition: service_completed_successfully }
    redis: { condition: service_healthy }

services:
  migrate:
    <<: *quiesce
    command: [migrate]
    depends_on:
      postgres: { condition: service_healthy }

  web:
    <<: *quiesce
    command: [serve, --host, 0.0.0.0, --processes, "2"]
    ports: ["127.0.0.1:8000:8000"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz/web')"]
      interval: 10s

  worker:
    <<: *quiesce
    command: [work, --tools, "${QUIESCE_TOOLS:?set it in .env}", --workers, "2"]
    volumes: ["${QUIESCE_TOOLS_FOLDER:?set it in .env}:/app:ro"]
    restart: unless-stopped
    stop_grace_period: 40s # Longer than --grace, so that calls in flight finish.

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: quiesce
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["ledger:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=quiesce]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    command: [redis-server, --save, ""] # The database owns pending work; Redis only wakes workers.
    restart: unless-stopped
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 30

volumes:
  ledger:
