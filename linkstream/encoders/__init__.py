"""The model: time bins, GRUs, the graph network and the model folder."""
