"""Where each case of a batch stands on disk, and the files at the top of the output folder that show it."""

from collections.abc import Iterator, Sequence

from cspca import __version__
from cspca.batch.clashes import NAME_TAKEN
from cspca.batch.edits import carry_added_columns
from cspca.batch.output import OutputFolder
from cspca.batch.stages import Options
from cspca.model.manifest import MANIFEST_NAME, Manifest
from cspca.readers.cases import CaseSource, Identity, short_hash
from cspca.system.storage import write_json
from cspca.writers.lookup import LOOKUP_NAME, read_lookup, write_lookup
from cspca.writers.maps import PROBABILITIES_NAME
from cspca.writers.report.pages import INDEX_NAME, write_index
from cspca.writers.summary import SUMMARY_NAME, Entry, Status, write_summary

FINGERPRINT_LENGTH = 32


class Ledger:
    """All the cases of an input, whichever rank or run does them.

    Attributes:
        fingerprints: By case, a hash of all that its files depend on. It is taken before any scan is read, so a file
            that changes during the run is read again by the next.
    """

    def __init__(self, cases: Sequence[CaseSource], output: OutputFolder, manifest: Manifest, options: Options) -> None:
        self.cases, self.output, self.manifest, self.options = cases, output, manifest, options
        method = (manifest.identity().digest, options.threshold, __version__)
        self.fingerprints = {
            case.name: short_hash(repr((case.fingerprint, self._shown(case), method)), FINGERPRINT_LENGTH)
            for case in cases
        }

    def entry(self, case: CaseSource) -> Entry:
        """Where one case of the input stands."""
        result = self.output.result(case.name)
        if result and result.fingerprint == self.fingerprints[case.name]:
            lacks_volume = self.options.probabilities and PROBABILITIES_NAME not in result.files
            if not lacks_volume:
                return Entry(case.name, Status.DONE, result)
        error = case.refusal or self.output.failure(case.name)
        if not error:
            return Entry(case.name, Status.PENDING)
        if result and result.fingerprint and error != NAME_TAKEN:
            return Entry(case.name, Status.OUTDATED, result, error)
        return Entry(case.name, Status.FAILED, error=error)

    def entries(self) -> list[Entry]:
        """Every case of the input, and then the results in the output folder that are not from this input."""
        entries = [self.entry(case) for case in self.cases]
        return [*entries, *self._earlier(besides={entry.case for entry in entries if entry.error != NAME_TAKEN})]

    def write_overview(self) -> None:
        """Write the summary, the index, the lookup table and the model's description."""
        with self.output.new_overview() as folder:
            entries = self.entries()
            patients = self._patients(entries)
            if patients or (self.output.path / LOOKUP_NAME).exists():
                write_lookup(patients, folder / LOOKUP_NAME)
                carry_added_columns(self.output.path / LOOKUP_NAME, folder / LOOKUP_NAME)
            write_summary(entries, folder / SUMMARY_NAME)
            carry_added_columns(self.output.path / SUMMARY_NAME, folder / SUMMARY_NAME)
            shown = patients if self.options.identify else None
            write_index(entries, folder / INDEX_NAME, has_lookup=bool(patients), patients=shown)
            write_json(folder / MANIFEST_NAME, self.manifest)

    def _earlier(self, *, besides: set[str]) -> Iterator[Entry]:
        for name in sorted(self.output.cases() - besides):
            result = self.output.result(name)
            if result:
                yield Entry(name, Status.EARLIER, result)

    def _patients(self, entries: Sequence[Entry]) -> dict[str, Identity]:
        """Whose each case is. A name that has a result of an earlier run stays with that run's patient."""
        lookup = self.output.path / LOOKUP_NAME
        patients = read_lookup(lookup) if lookup.exists() else {}
        stored = self.output.cases()
        taken = stored - {entry.case for entry in entries if entry.status is Status.DONE}
        for case in self.cases:
            if case.identity and case.name not in taken:
                patients[case.name] = case.identity
            elif case.name not in stored:
                patients.pop(case.name, None)
        return patients

    def _shown(self, case: CaseSource) -> tuple[str, ...]:
        """What a case's report says of the patient."""
        patient = case.identity if self.options.identify else None
        return (patient.patient_name, patient.patient_id, patient.study_date) if patient else ()
