# Tidegate as a service of your stack. Name this file last, so that its paths start from your own:
#
#   docker stack deploy -c stack.yml -c contrib/swarm/stack.yml shop
version: "3.8"

services:
  tidegate:
    image: ${TIDEGATE_IMAGE:-tidegate}
    environment:
      # For the config: `service: ${STACK}_worker`.
      STACK: '{{index .Service.Labels "com.docker.stack.namespace"}}'
    configs:
      - { source: tidegate, target: /etc/tidegate/tidegate.yaml }
    volumes:
      - /var/run/docker.sock:/var/run/docker.sock
      - tidegate-state:/var/lib/tidegate
    deploy:
      replicas: 1
      placement: { constraints: [node.role == manager] }
      # Two at once would fight over the count.
      update_config: { order: stop-first }

configs:
  tidegate:
    file: ./tidegate.yaml
    # Swarm's configs cannot change, so a changed file needs a new name.
    name: ${TIDEGATE_CONFIG_NAME:-tidegate-1}

volumes:
  # Each manager has its own. Give it a shared driver to keep freezes and history when Tidegate moves.
  tidegate-state:
