"""The models under attack: building, training, probing and querying them."""
