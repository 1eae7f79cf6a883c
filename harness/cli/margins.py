"""`harness margins`."""

from harness.cli.finish import finish
from harness.cli.options import JsonOption, OutOption, ScenariosArgument, SetOption, new_app

app = new_app()


@app.command()
def margins(
    scenarios: ScenariosArgument = None,
    sets: SetOption = None,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure every controller's stability margins and bandwidth, on each episode's aircraft.

    It passes only if a gate is on a margin. Exit statuses are those of `run`.
    """
    from harness.jobs.margins import for_margins, judged_on_margins
    from harness.jobs.run import run_all
    from harness.rigs.config import BuiltinConfig
    from harness.scenario.select import select

    loaded = select(scenarios or [], False, sets or [])
    measuring = map(for_margins, loaded)
    finish(*run_all(measuring, BuiltinConfig(), out, conclude=judged_on_margins), as_json)
