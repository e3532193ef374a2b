"""What a replay measures, and how it is written."""
