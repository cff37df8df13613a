"""A Greylag fleet on real Open vSwitch, in private namespaces."""
