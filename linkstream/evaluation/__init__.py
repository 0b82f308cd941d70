"""The model beside its baselines: splits, questions, metrics and the report."""
