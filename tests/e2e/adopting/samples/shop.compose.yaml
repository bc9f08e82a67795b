x-app: &app
  build: .
  restart: always
  networks: [back]
  environment: &environment
    CELERY_BROKER_URL: redis://:hunter2@cache:6379/1
    CELERY_RESULT_BACKEND: redis://:hunter2@cache:6379/2
    SECRET_KEY: hunter2

services:
  web:
    <<: *app
    command: gunicorn shop.wsgi --workers 4 --worker-class gevent
    ports: ["8000:8000"]
  beat:
    <<: *app
    command: celery -A worker beat
  mail:
    <<: *app
    command: >
      sh -c "sleep 5 && celery -A shop worker -Q emails,sms --concurrency=${MAIL_THREADS:-4}"
  reports:
    <<: *app
    container_name: reports
    command: [celery, -A, shop, worker]
    environment:
      <<: *environment
      CELERY_BROKER_URL: pyamqp://shop:${RABBIT_PASSWORD}@mq//
  billing-consumer:
    image: shop/billing
    stop_grace_period: 5m
    networks: [back]
    environment:
      - KAFKA_BOOTSTRAP_SERVERS=kafka:29092
      - KAFKA_TOPIC=orders
      - KAFKA_GROUP_ID=billing
      - KAFKA_AUTO_OFFSET_RESET=earliest
  cache:
    image: redis:7-alpine
    command: redis-server --requirepass hunter2
    networks: [back]
  mq:
    image: rabbitmq:4-management
    networks: [back]
  kafka:
    image: apache/kafka:4.0.0
    networks: [back]

networks:
  back:
