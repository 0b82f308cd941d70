"""The Faust workers and everything else that talks to Kafka."""
