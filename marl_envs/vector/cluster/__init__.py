"""Workers on the nodes of a Ray cluster, each behind an actor that relays for it."""
