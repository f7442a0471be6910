"""A gate's checks as JUnit XML. A wrong case is no test of its own, as few sets are perfect."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from toolkit.experiments.gate import Gate
from toolkit.util.text import printable

_TAGS = {"failed": "failure", "unjudged": "error"}


def junit(gate: Gate, output: str, seconds: float) -> bytes:
    counts = Counter(check.status for check in gate.checks)
    totals = {
        "name": "toolkit eval",
        "tests": str(len(gate.checks)),
        "failures": str(counts["failed"]),
        "errors": str(counts["unjudged"]),
        "time": f"{seconds:.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals)
    for name, status, detail in gate.checks:
        case = SubElement(suite, "testcase", classname="toolkit eval", name=printable(name, 300))
        if status in _TAGS:
            message = printable(detail, 2000)
            SubElement(case, _TAGS[status], message=message).text = message
    SubElement(suite, "system-out").text = printable(output, 20_000)
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True))
