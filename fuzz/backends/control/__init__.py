"""Control backends: right arithmetic that is not the reference's own, for measuring the oracle."""
