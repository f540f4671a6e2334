# A whole cluster on one machine, to try one out. docs/containers.md says how to start it.
name: drover

x-drover: &drover
  image: drover
  pull_policy: never
  restart: unless-stopped
  depends_on:
    postgres: { condition: service_healthy }
    storage: { condition: service_healthy }
    temporal: { condition: service_healthy }
  env_file: .env
  environment:
    DROVER_DATABASE_URL: postgres://drover:${POSTGRES_PASSWORD:?set it in .env}@postgres/drover
    DROVER_SECRET_KEY: ${DROVER_SECRET_KEY:?set it in .env}
    AWS_ACCESS_KEY_ID: drover
    AWS_REGION: us-east-1
  read_only: true
  volumes:
    - /tmp
    - /var/lib/drover
    - ./config.toml:/var/lib/drover/config.toml:ro
  cap_drop: [ALL]
  security_opt:
    - no-new-privileges:true
    # The sandbox makes namespaces, mounts in them, and has a /proc of its own.
    - seccomp=../seccomp.json
    - apparmor=unconfined
    - systempaths=unconfined
  healthcheck:
    test: [CMD, curl, --silent, --fail, "http://127.0.0.1:7433/healthz"]
    interval: 5s
    start_period: 1m
  # `drain_timeout`, and time to suspend the runs that are left.
  stop_grace_period: 2m

services:
  front:
    <<: *drover
    scale: 2

  worker:
    <<: *drover
    scale: 2
    entrypoint: [tini, --, sh, -c]
    command:
      - exec drover worker --listen 0.0.0.0:7433 --advertise "http://$$(hostname -i):7433"

  proxy:
    image: caddy:2.11
    restart: unless-stopped
    depends_on:
      front: { condition: service_healthy }
    ports: ["127.0.0.1:7433:7433"]
    volumes: ["./Caddyfile:/etc/caddy/Caddyfile:ro"]

  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: drover
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      # Over TCP, as the first start runs a passing server on the socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=drover]
      interval: 5s
      start_period: 1m

  temporal:
    image: temporalio/temporal:1.7.0
    restart: unless-stopped
    command:
      - server
      - start-dev
      - --headless
      - --ip=0.0.0.0
      - --db-filename=/home/temporal/temporal.db
      # With these, users take turns when runs have to queue.
      - --dynamic-config-value=matching.useNewMatcher=true
      - --dynamic-config-value=matching.enableFairness=true
    volumes: ["temporal:/home/temporal"]
    healthcheck:
      test: [CMD, temporal, operator, cluster, health, "--address=127.0.0.1:7233"]
      interval: 5s
      start_period: 1m

  storage:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command:
      - server
      # Its master, volume server and filer ask for no key, so they stay on loopback.
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
      - -master.telemetry=false
    environment:
      AWS_ACCESS_KEY_ID: drover
      AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?set it in .env}
    volumes: ["storage:/data"]
    healthcheck:
      # It also makes the bucket, which to SeaweedFS is a folder.
      test:
        - CMD-SHELL
        - >-
          bucket=http://127.0.0.1:8888/buckets/drover/;
          { curl -sf $$bucket || curl -sf -X POST $$bucket; } && curl -sf http://127.0.0.1:8333/healthz
      interval: 5s
      start_period: 1m

volumes:
  postgres:
  storage:
  temporal:
