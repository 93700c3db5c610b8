"""Puts the stored days and a query for the latest ones together into the history of an audit's window."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from urllib.parse import quote

from airflow_dataplex_lineage.api.bigquery import TOO_MANY_ROWS, BigQueryApi
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.google_clients import emulator_url
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.evidence.jobs.history.copies import CopyJobs
from airflow_dataplex_lineage.evidence.jobs.history.groups import (
    DAY,
    HOUR,
    UNFINISHED,
    JobGroup,
    to_datetime,
    to_millis,
)
from airflow_dataplex_lineage.evidence.jobs.history.queries import HistoryQueries, Place, Scan
from airflow_dataplex_lineage.evidence.jobs.history.store import KEPT_DAYS, Part, SummaryStore
from airflow_dataplex_lineage.state import expire
from airflow_dataplex_lineage.storage import Storage
from airflow_dataplex_lineage.warehouses.bigquery.catalog import each

#: A day is stored only this long after its end, and only once all its jobs have finished. A query may run for 6 hours.
SETTLING_TIME = 12 * HOUR
# A job that seems to run for longer is no reason to keep reading its day. It is stored as unfinished, and counts.
_LONGEST_JOB = 3 * DAY
# A scan of more days than this is worth waiting for, if another audit has begun it.
_FEW_DAYS = 4
#: The SQL of up to this many jobs is fetched from the jobs API, which is free.
FEW_TEXTS = 200
# Looking for more words than this in every line takes longer than parsing every line.
_FEW_WORDS = 20
_FOLDER = "job-history"


class JobHistory:
    """The jobs of the last ``days`` days, for one audit."""

    def __init__(self, api: BigQueryApi, state: Storage, deadline: Deadline, now: datetime, days: int) -> None:
        self._api = api
        self._state = state
        self._deadline = deadline
        self._now = to_millis(now)
        self._since = to_millis(now - timedelta(days=days))
        self._today = self._now // DAY
        self._queries = HistoryQueries(api, deadline)
        self._known: dict[Place, list[Part] | ServiceError] = {}
        self._stored: dict[Place, list[Part]] = {}
        self._texts: dict[tuple[str, str], str] = {}
        self.copies = CopyJobs(api, deadline, to_datetime(self._since))

    def groups(self, place: Place, words: Collection[str], beside: Collection[str] = ()) -> list[JobGroup]:
        """Return the jobs of a project or an organisation, up to this moment. Raises ``ServiceError``.

        :param words: In lower case. Every line that the caller needs holds one of them. Other lines may be left out,
            but for one of each kind for every project, which shows that the project has such jobs.
        :param beside: Projects that may be asked for next. Any that have a summary are updated by the same query.
        """
        if place not in self._known:
            try:
                if not self._read_whole(place, [Place(project, place.region) for project in beside]):
                    return self._read_matching(place, words)
            except ServiceError as error:
                self._known[place] = error
        if isinstance(found := self._known[place], ServiceError):
            raise found
        return [group for part in found for group in _holding(part, words).groups(self._since)]

    def failure(self, place: Place) -> str:
        """Return why a place's history could not be read, or an empty text."""
        return str(found) if isinstance(found := self._known.get(place), ServiceError) else ""

    def sql_of(self, place: Place, groups: Sequence[JobGroup]) -> dict[str, str]:
        """Return one SQL text for each ``shape`` among a project's groups. Raises ``ServiceError``."""
        samples = {group.shape: group.sample for group in sorted(groups, key=lambda group: group.sample)}
        missing = {shape: sample for shape, sample in samples.items() if (place.project, shape) not in self._texts}
        jobs = {sample.partition(" ")[2]: (shape, int(sample.partition(" ")[0])) for shape, sample in missing.items()}
        texts: dict[str, str] = {}
        if len(jobs) <= FEW_TEXTS:
            answers = each(lambda job_id: self._api.job_sql(*place, job_id, self._deadline), jobs)
            texts = {job_id: text for job_id, text in answers.items() if text and isinstance(text, str)}
        if rest := jobs.keys() - texts.keys():
            texts |= self._queries.sql_of(place, rest, sorted({jobs[job_id][1] // DAY for job_id in rest}))
        self._texts |= {(place.project, jobs[job_id][0]): text for job_id, text in texts.items() if job_id in jobs}
        return {shape: self._texts[place.project, shape] for shape in samples if (place.project, shape) in self._texts}

    def estimate(self, place: Place) -> int:
        """Return the bytes that BigQuery expects the first scan of a place to read. Raises ``ServiceError``."""
        return self._queries.estimate(place, self._days_from(self._since // DAY))

    def _read_whole(self, place: Place, beside: Sequence[Place]) -> bool:
        """Read a place's whole summary. Return ``False`` if it is too large."""
        store = self._store(place)
        if store.is_too_large():
            return False
        try:
            if not self._is_nearly_current(place):
                with store.turn():
                    del self._stored[place]  # Another audit may have stored more in the meantime.
                    self._update([place])
            elif others := [other for other in beside if other not in self._known and self._is_nearly_current(other)]:
                try:
                    self._update([place, *others])
                except ServiceError:  # The failure may concern only one of the others.
                    self._update([place])
            else:
                self._update([place])
        except ServiceError as error:
            if error.reason != TOO_MANY_ROWS:
                raise
            store.mark_too_large()
            return False
        return True

    def _read_matching(self, place: Place, words: Collection[str]) -> list[JobGroup]:
        pattern = "|".join(re.sub(r"[^\w\t]", r"[\g<0>]", word) for word in sorted(words))
        scans = self._queries.scan([place], self._days_from(self._since // DAY), pattern)
        parts = (self._with_copies(place, Part(scan.first, scan.end, scan.lines[place])) for scan in scans)
        return [group for part in parts for group in part.groups(self._since)]

    def _update(self, places: Sequence[Place]) -> None:
        """Query the days that are not stored, and store those of them that can no longer change."""
        firsts = {place: self._first_missing_day(place) for place in places}
        parts: dict[Place, list[Part]] = {place: [] for place in places}
        for place in places:
            for stored in self._stored[place]:
                parts[place].append(self._with_copies(place, stored))
                if parts[place][-1] != stored:  # It holds copies that an earlier audit could not look up.
                    self._store(place).save(parts[place][-1])
        for scan in self._queries.scan(places, self._days_from(min(firsts.values()))):
            for place in places:
                part = self._with_copies(place, Part(max(scan.first, firsts[place]), scan.end, scan.lines[place]))
                parts[place].append(part)
                if (end := min(part.end, self._first_open_day(scan, part))) > part.first:
                    self._store(place).save(part._replace(end=end))
                    self._store(place).tidy(self._today)
                    expire(self._state, _FOLDER, timedelta(days=KEPT_DAYS))
        self._known |= parts

    def _with_copies(self, place: Place, part: Part) -> Part:
        """Look up the copies and exports whose sources are not known yet."""
        transfers = (line for line in part.lines if "\tCOPY\t" in line or "\tEXTRACT\t" in line)
        if not any(self.copies.is_unread(JobGroup.read(line)) for line in transfers):
            return part
        return part._replace(lines=[group.line for group in self.copies.looked_up(place, list(part.groups()))])

    def _first_open_day(self, scan: Scan, part: Part) -> int:
        now = min(self._now, scan.clock)  # A clock that is ahead must not close a day too early.
        groups = (JobGroup.read(line) for line in part.lines if f"\t{UNFINISHED}\t" in line)
        unfinished = (run.last for group in groups for run in group.runs() if run.last > now - _LONGEST_JOB)
        return min([now - SETTLING_TIME, *unfinished]) // DAY

    def _first_missing_day(self, place: Place) -> int:
        if place not in self._stored:
            self._stored[place] = self._store(place).load(self._since // DAY, self._today)
        return self._stored[place][-1].end if self._stored[place] else self._since // DAY

    def _is_nearly_current(self, place: Place) -> bool:
        return self._today - self._first_missing_day(place) <= _FEW_DAYS

    def _days_from(self, first: int) -> range:
        return range(first, self._today + 3)  # Reading past today costs nothing, and this machine's clock may be slow.

    def _store(self, place: Place) -> SummaryStore:
        # An organisation is known only as the one that the billed project belongs to.
        name = f"project-{place.project}" if place.project else f"organization-of-{self._api.project}"
        if url := emulator_url():
            name += f"-emulated-{hashlib.sha256(url.encode()).hexdigest()[:8]}"
        return SummaryStore(self._state, f"{_FOLDER}/{place.region}/{quote(name, safe='')}", self._deadline)


def _holding(part: Part, words: Collection[str]) -> Part:
    """Keep the lines that hold one of the words, and the latest of each project, job type and coverage."""
    if len(words) > _FEW_WORDS:
        return part
    kept = set()
    latest: dict[tuple[str, str, str], tuple[str, int]] = {}
    for number, line in enumerate(part.lines):
        head, last, _ = line.rsplit("\t", 2)  # Most of a line is its hours.
        if any(map(head.lower().__contains__, words)):
            kept.add(number)
        project, _, job_type, _, _, coverage, _ = head.split("\t", 6)
        kind, entry = (project, job_type, coverage), (last, number)
        latest[kind] = max(entry, latest.get(kind, entry))
    kept.update(number for _, number in latest.values())
    return part._replace(lines=[part.lines[number] for number in sorted(kept)])
