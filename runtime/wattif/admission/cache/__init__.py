"""What admission remembers between cycles. These classes record decisions, and make none."""
