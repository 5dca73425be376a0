"""From ordered rows to states and rewards, and statistics over all of them."""
