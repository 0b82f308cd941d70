"""Published link prediction methods beside linkstream, on the splits of `linkstream evaluate`."""
