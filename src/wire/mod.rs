//! Codecs: OpenFlow, Ethernet frames, link probes and peer messages.
