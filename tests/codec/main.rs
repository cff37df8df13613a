//! The OpenFlow and Ethernet codecs.

mod hostile;
mod hot_path;
mod os_ken;
mod ovs_ofctl;
mod samples;
#[path = "../support/mod.rs"]
mod support;
mod values;
