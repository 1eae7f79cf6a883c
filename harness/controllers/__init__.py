"""The kinds of controller, a module for each. `harness.scenario.controllers.KINDS` lists them."""
