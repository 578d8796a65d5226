"""This package reads the intents, the policy and their parts, as people write them."""
