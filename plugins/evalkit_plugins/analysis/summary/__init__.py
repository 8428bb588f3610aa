"""How each system of a run did."""
