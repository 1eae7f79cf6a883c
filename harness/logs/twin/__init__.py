"""What a logged flight says about its aircraft. `harness.jobs.twin` makes an airframe of it."""
