//! The real binary against real brokers and a real engine. `tests/run` provides them.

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
mod process_target;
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
