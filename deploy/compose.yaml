# The penguin federation on one machine, over mutual TLS: docker compose -f deploy/compose.yaml up --build
name: entente

x-entente: &entente
  image: entente
  # The same command resumes the run.
  restart: on-failure:5
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

x-party: &party
  <<: *entente
  # The server's build makes the image.
  pull_policy: never
  depends_on:
    # The server is healthy only once it has written the invites.
    server: { condition: service_healthy }

services:
  server:
    <<: *entente
    build: { context: .., dockerfile: deploy/Dockerfile }
    command: >-
      server /job/job.yaml --out /runs/penguins --validate /job/test.csv
      --listen 0.0.0.0:7443 --public-host server --federation /federation
    volumes:
      - ../examples/penguins/job.yaml:/job/job.yaml:ro
      - ../examples/penguins/test.csv:/job/test.csv:ro
      - federation:/federation
      - invites:/federation/invites
      - runs:/runs
    healthcheck:
      test: [CMD, node, /opt/entente/health.js, 127.0.0.1:7443]
      interval: 5s
      timeout: 10s
      retries: 12

  biscoe:
    <<: *party
    command: client --invite /invites/biscoe.invite --data /data/train.csv --state /state
    volumes:
      - ../examples/penguins/biscoe.csv:/data/train.csv:ro
      - invites:/invites:ro
      - biscoe:/state

  dream:
    <<: *party
    command: client --invite /invites/dream.invite --data /data/train.csv --state /state
    volumes:
      - ../examples/penguins/dream.csv:/data/train.csv:ro
      - invites:/invites:ro
      - dream:/state

  torgersen:
    <<: *party
    command: client --invite /invites/torgersen.invite --data /data/train.csv --state /state
    volumes:
      - ../examples/penguins/torgersen.csv:/data/train.csv:ro
      - invites:/invites:ro
      - torgersen:/state

volumes:
  federation:
  # Stands in for sending each party its own file. No party can read the CA's key.
  invites:
  runs:
  biscoe:
  dream:
  torgersen:
