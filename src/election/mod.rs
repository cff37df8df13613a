//! Which node should be master: pure functions of a graph.
