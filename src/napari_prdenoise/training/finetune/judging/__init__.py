"""What decides whether tuning did good: held-out scores and fidelity floors."""
