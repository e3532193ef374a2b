"""The live operator: it serves the webhook, and carries out what admission decides."""
