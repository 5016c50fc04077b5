"""A bounded pool that gives every attempt a fresh process."""
