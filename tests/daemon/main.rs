//! Real `greylag run` processes, seen only from outside: through sockets, logs and exit codes.

#[path = "../support/mod.rs"]
mod support;

mod controller;
mod folder;
mod leg;
mod nodes;
mod raw;
mod switches;
mod web;

mod access;
mod any_switch;
mod api;
mod bad_disks;
mod bad_machines;
mod bad_peers;
mod bad_switches;
mod duplicate_dpid;
mod first_packet;
mod generations;
mod handover;
mod huge_frames;
mod kept_writes;
mod limits;
mod metrics;
mod ovs_ofctl;
mod relay;
mod reload;
mod restart;
mod rules;
mod several_controllers;
mod start_errors;
mod state_dir;
mod status;
mod stored;
mod strangers;
mod versions;
mod vlans;
