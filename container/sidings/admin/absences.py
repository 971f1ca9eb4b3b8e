"""The alerts for sites that had sent nothing when the business day ended."""

from datetime import datetime, timedelta
from typing import Any

from sidings.admin.files import BusinessDay, files
from sidings.admin.operations import Admin
from sidings.admin.times import iso
from sidings.deployment.refusals import WrongUsage


class Absences:
    """Reads the journal once for each day, and only where the settings say when or from whom files are due."""

    def __init__(self, admin: Admin) -> None:
        self._admin = admin
        self._day = ""
        self._alerts: dict[str, dict[str, Any]] = {}

    def alerts(self) -> dict[str, dict[str, Any]]:
        """Their facts, by key."""
        node = self._admin.node
        if not (node.configuration.cut_off or node.configuration.expected_sites):
            return {}
        try:
            day = (BusinessDay(node).date - timedelta(days=1)).isoformat()
        except WrongUsage as error:
            node.problems["absences"] = f"Sites that have not sent raise no alert. {error}"
            return {}
        if day != self._day:
            ended = BusinessDay(node, day)
            with node.store.database.connect() as connection:
                is_recorded = ended.period(connection) == "past"
            sites = files(self._admin, day)["sites"] if is_recorded else []
            absent = (each for each in sites if each["state"] == "absent")
            self._alerts = {f"absent {each['site']} {day}": _facts(each, day, ended.end) for each in absent}
            self._day = day
        return self._alerts


def _facts(site: dict[str, Any], day: str, end: float) -> dict[str, Any]:
    reason = f"No file for {day} had come by the cut-off, {datetime.fromtimestamp(end):%Y-%m-%d %H:%M}. {site['note']}"
    return {"kind": "absent", "about": site["site"], "since": iso(end), "reason": reason.strip(), "day": day}
