# What the examples' services have in common. The docker-compose.yml at the top of the repository
# is a whole project in one file, and says why each setting is there.
services:
  tidegate:
    image: ${TIDEGATE_IMAGE:-tidegate:local}
    build: ../..
    restart: unless-stopped
    volumes:
      - /var/run/docker.sock:/var/run/docker.sock

  worker:
    command: [work]
    restart: unless-stopped
    stop_grace_period: 5m
    init: true
