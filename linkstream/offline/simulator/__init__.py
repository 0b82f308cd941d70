"""A simulated bank, with the truth about what was planted in it."""

from linkstream.offline.simulator.bank import Bank, simulate

__all__ = ["Bank", "simulate"]
