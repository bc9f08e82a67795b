//! The real binary against real brokers and a real engine. `tests/run` provides them.

mod bad_config;
mod bad_surroundings;
mod brokers;
mod cases;
mod commands;
mod demo;
mod docker_target;
mod examples;
mod process_target;
mod replicas;
mod sidecar;
mod simulation;
mod support;
mod target_conformance;
