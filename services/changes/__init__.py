"""Four eyes: holding a tenant's changes until a second person approves them."""
