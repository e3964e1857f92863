"""Prints the measurement groups of a TID 1500 report as JSON, as highdicom reads them."""

import json
import sys
from typing import Any

import highdicom


def describe(group: Any) -> dict[str, Any]:
    """A group's numbers by code, each with its unit, and the codes of its site and side."""
    sites = [part for site in group.finding_sites for part in (site.value, site.laterality) if part is not None]
    return {
        "numbers": {item.name.value: [item.value, item.unit.value] for item in group.get_measurements()},
        "site": [code.value for code in sites],
    }


def main() -> None:
    report: Any = highdicom.sr.srread(sys.argv[1]).content
    groups = report.get_image_measurement_groups()
    json.dump({group.tracking_identifier: describe(group) for group in groups}, sys.stdout)


if __name__ == "__main__":
    main()
