"""Real-time graph features from payment streams."""
