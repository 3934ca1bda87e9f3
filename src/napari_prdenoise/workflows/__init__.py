"""What the widgets, the API and the command share, so that each policy is stated once."""
