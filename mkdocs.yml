site_name: quad-harness
theme: readthedocs
strict: true
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - tutorial.md
  - Your aircraft and controller:
      - aircraft.md
      - controllers.md
      - policies.md
      - betaflight.md
      - logs.md
      - twin.md
  - Requirements:
      - scenarios.md
      - gates.md
      - margins.md
      - reports.md
      - ci.md
      - compare.md
  - Searching:
      - sweep.md
      - fuzz.md
      - tune.md
      - cluster.md
  - Tasks and training:
      - train.md
      - general-policy.md
      - raearl.md
      - dual-policy.md
      - position.md
      - delivery.md
      - mujoco.md
      - environments.md
  - Other simulators and hardware:
      - gymfc.md
      - airsim.md
      - autopilot.md
      - export.md
      - jetson.md
      - bench.md
  - Results:
      - results-rate.md
      - results-handling.md
      - results-twins.md
      - results-statistics.md
      - results-checks.md
      - results-papers.md
  - Reference:
      - reference.md
      - glossary.md
      - simulator.md
      - limits.md
      - figures.md
      - architecture.md
