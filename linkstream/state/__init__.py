"""Keys, in-memory tables, the RocksDB store and the rolling adjacency."""
