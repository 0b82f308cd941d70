"""Events, settings and output records, and the decoding of messages and files."""
