"""Other tools doing the nearest job that they can."""
