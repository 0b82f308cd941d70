"""Ordering, shard updates and graph refreshes, with no Kafka, clock or files."""
