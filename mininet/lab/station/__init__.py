"""A ground station's pair on one bridge, with a client, a switch and a node that reports."""
