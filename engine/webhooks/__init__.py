"""Reading a webhook's delivery: its signature, its body, and the message that they make."""
