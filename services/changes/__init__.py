"""The changes that wait for a second person: storing, showing and deciding them."""
