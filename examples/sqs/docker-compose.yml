x-aws: &aws
  AWS_ACCESS_KEY_ID: example
  AWS_SECRET_ACCESS_KEY: example
  AWS_DEFAULT_REGION: us-east-1

x-app: &app
  build: { context: .., dockerfile: common/Dockerfile, args: { EXAMPLE: sqs } }
  environment:
    <<: *aws
    BROKER: http://sqs:5000
  depends_on:
    sqs: { condition: service_healthy }

services:
  tidegate:
    extends: { file: ../common/services.yml, service: tidegate }
    depends_on: [worker]
    environment: *aws
    volumes:
      - ./tidegate.yaml:/etc/tidegate/tidegate.yaml:ro

  worker:
    extends: { file: ../common/services.yml, service: worker }
    <<: *app

  producer:
    <<: *app
    command: [produce]

  sqs:
    # An emulator, so that the example needs no AWS account.
    image: motoserver/moto:5.1.0
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/5000"]
      interval: 2s
      start_period: 1m
