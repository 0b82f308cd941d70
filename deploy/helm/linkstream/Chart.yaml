apiVersion: v2
name: linkstream
description: Real-time graph features from payment streams on Kafka
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
