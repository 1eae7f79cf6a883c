"""`harness check`."""

from harness.cli.options import AllOption, ScenariosArgument, SetOption, new_app
from harness.core.errors import InputError

app = new_app()


@app.command()
def check(
    scenarios: ScenariosArgument = None, every_shipped: AllOption = False, sets: SetOption = None
) -> None:
    """Validate scenarios and the files that they name, and describe each one's aircraft."""
    from harness.jobs.check import check_controllers
    from harness.report.blocks import one_line
    from harness.scenario.select import select
    from harness.tasks import TASKS

    for scenario in select(scenarios or [], every_shipped, sets or []):
        try:
            check_controllers(scenario)
        except InputError as error:
            raise InputError(f"{scenario.name}: {error}") from None
        counts = {
            "episode": scenario.episodes,
            "controller": len(scenario.controllers),
            "gate": len(scenario.gates),
        }
        parts = (f"{count} {noun}{'s' * (count != 1)}" for noun, count in counts.items())
        print(f"{one_line(scenario.name)}: ok ({', '.join(parts)})")
        for line in TASKS[scenario.task].describe(scenario):
            print(f"  {one_line(line)}")
