"""What the operator tells people on their objects: conditions, Events, and why a group waits."""
