"""Webhooks: taking a delivery, and what people do with them."""
