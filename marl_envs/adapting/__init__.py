"""What a simulator is connected through: adapters for one, batched simulators for many."""
