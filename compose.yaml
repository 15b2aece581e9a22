# Web, two workers, PostgreSQL and Redis. Settings come from the file .env; docs/deployment.md has the steps.
x-compass: &compass
  build: .
  env_file: .env
  environment:
    COMPASS_SECRET_KEY: ${COMPASS_SECRET_KEY:?put it in .env}
    DATABASE_URL: postgres://compass:${POSTGRES_PASSWORD:?put it in .env}@postgres/compass
    REDIS_URL: redis://redis/0
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}
  restart: unless-stopped
  # Longer than COMPASS_SHUTDOWN_SECONDS.
  stop_grace_period: 30s

services:
  web:
    <<: *compass
    # Loopback only: a reverse proxy on the same host terminates TLS.
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      start_period: 60s

  worker:
    <<: *compass
    command: [worker]
    deploy: {replicas: 2}

  postgres:
    image: postgres:15
    # PostgreSQL would otherwise write rows and statements to its error log, which erasure cannot scrub.
    command: [postgres, -c, log_error_verbosity=terse, -c, log_min_error_statement=panic]
    environment:
      POSTGRES_USER: compass
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in .env}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, compass]
      interval: 3s
      retries: 20
    restart: unless-stopped

  redis:
    image: redis:7
    # No persistence: Redis holds only task messages, which Compass recreates from its database.
    command: [redis-server, --save, ""]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 3s
    restart: unless-stopped

volumes:
  postgres:
