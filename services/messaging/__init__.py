"""The bus carries work and never holds the truth: any message may be lost, repeated or late."""
