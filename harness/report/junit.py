"""A record as JUnit XML: a test for each gate."""

from xml.etree import ElementTree

from harness.judge.gates import Verdict
from harness.judge.record import Record
from harness.report import wording
from harness.report.blocks import printable
from harness.report.sections import failures

_ELEMENTS = {"fail": "failure", "error": "error", "ungated": "skipped"}


def render_junit(record: Record) -> bytes:
    cases: list[tuple[str, Verdict, str]] = [
        (wording.gate_name(gate), gate.verdict, failures.of_gate(record, position))
        for position, gate in enumerate(record.gates)
    ]
    # A verdict that no gate carries, such as a rig's failure or a lost episode, is a test too.
    carried = record.verdict in {gate.verdict for gate in record.gates}
    if record.error is not None or not carried or wording.has_losses(record):
        cases.append((record.kind, record.verdict, failures.of_record(record)))
    verdicts = [verdict for _, verdict, _ in cases]
    counts = {
        "name": printable(record.name),
        "tests": str(len(cases)),
        "failures": str(verdicts.count("fail")),
        "errors": str(verdicts.count("error")),
    }
    suites = ElementTree.Element("testsuites", counts)
    about = {"skipped": str(verdicts.count("ungated")), "timestamp": record.created.rstrip("Z")}
    suite = ElementTree.SubElement(suites, "testsuite", counts | about)
    for name, verdict, message in cases:
        names = {"classname": counts["name"], "name": printable(name)}
        case = ElementTree.SubElement(suite, "testcase", names)
        if verdict in _ELEMENTS:
            # Some CI services show only the attribute, and others only the body.
            problem = ElementTree.SubElement(case, _ELEMENTS[verdict], message=printable(message))
            problem.text = printable(message)
        ElementTree.SubElement(case, "system-out").text = printable(message)
    ElementTree.indent(suites)
    return bytes(ElementTree.tostring(suites, encoding="utf-8", xml_declaration=True))
