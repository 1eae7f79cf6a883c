"""Training a policy for a scenario: `job` trains and caches, and `command` is `harness train`."""
