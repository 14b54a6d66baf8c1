# A Ray head and its workers on one Docker host. docs/clusters.md has the commands.
name: infocons

x-node: &node
  image: infocons-dist:0.2.0
  pull_policy: never
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  shm_size: 1gb # Ray's object store lives here
  environment:
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a random string}
    RAY_USAGE_STATS_ENABLED: "0"
    RAY_USAGE_STATS_REPORT_URL: ""
  volumes:
    - ${DATA:?set it to the folder with your scenes and models}:/data

services:
  head:
    <<: *node
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: >-
      ray start --head --port=6379 --num-cpus=0 --include-dashboard=false
      --object-store-memory=500000000 --disable-usage-stats --block
    healthcheck:
      test: [CMD, ray, health-check, "--address=127.0.0.1:6379"]
      interval: 10s
      start_period: 60s

  worker:
    <<: *node
    command: >-
      ray start --address=head:6379 --num-cpus=${WORKER_CPUS:-2}
      --object-store-memory=500000000 --disable-usage-stats --block
    restart: on-failure
    depends_on:
      head:
        condition: service_healthy
    deploy:
      replicas: 2

networks:
  default:
    internal: true # no route out; set it to false for s3:// or gs://
