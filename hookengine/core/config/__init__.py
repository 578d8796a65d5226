"""The intents, the policy and their parts: what people write, and how it is read."""
