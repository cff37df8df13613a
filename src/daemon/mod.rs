//! The running controller: files, sockets, HTTP and metrics around one node.

pub mod fleet;
