# A whole cluster in containers: two controllers on Postgres, and four nodes with a shared /home. See docs/install.md.

x-member: &member
  image: ${DROVER_IMAGE:-drover-cluster}
  init: true
  stop_grace_period: 15s

x-controller: &controller
  <<: *member
  depends_on: [postgres]
  volumes: [home:/home, secrets:/secrets, token:/token]

x-node: &node
  <<: *member
  command: [node]
  depends_on: [controller]
  volumes: [home:/home, token:/token:ro]

services:
  postgres:
    <<: *member
    build:
      context: ../..
      dockerfile: deploy/compose/Dockerfile
      args:
        BASE: ${DROVER_BASE:-debian:bookworm-slim}
    command: [postgres]
    volumes: [database:/database, secrets:/secrets]
  controller: {<<: *controller, hostname: controller, command: [controller, founder]}
  standby: {<<: *controller, hostname: standby, command: [controller]}
  node1: {<<: *node, hostname: node1}
  node2: {<<: *node, hostname: node2}
  node3: {<<: *node, hostname: node3}
  node4: {<<: *node, hostname: node4}

networks:
  default:
    internal: ${DROVER_INTERNAL:-false}

volumes: {database: {}, home: {}, secrets: {}, token: {}}
