//! The real binary against real brokers and a real engine. `tests/run` provides them.

mod aws_credentials;
mod bad_config;
mod bad_surroundings;
mod beside_compose;
mod brokers;
mod cases;
mod chaos;
mod commands;
mod demo;
mod docker_target;
mod examples;
mod frameworks;
mod kafka_cases;
mod moto;
mod process_target;
mod queue_cases;
mod reload;
mod replicas;
mod sidecar;
mod simulation;
mod starting;
mod state;
mod stopping;
mod support;
mod survival;
mod target_conformance;
