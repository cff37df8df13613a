"""Platforms on one radio medium, with no management network."""
