"""The engine on files and data frames, and the simulator."""
