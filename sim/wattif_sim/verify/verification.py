"""Verifies a whole recording: each term of leadership under its own config, or under the user's."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from wattif.config import Config, load_config
from wattif.errors import InputError
from wattif.marks.cycles import TermMark, checksum_of_profiles
from wattif_sim.playback.config import parse_installed
from wattif_sim.verify.evidence import Evidence, RecordedTerm
from wattif_sim.verify.term import BEGAN_EARLIER, LOG_HAS_HOLE, TermReplay, rest_of
from wattif_sim.verify.verdict import NotChecked, VerifyResult

_UNKNOWN_TERM = (
    "their marks name a term that the log doesn't have: its operator stopped first, or they are copies"
)
_UNMARKED = "their plans have no mark, so an older operator, `wattif release` or a user wrote them"
_UNKNOWN_CONFIG = "the operator ran with a config that the recording doesn't have; give it with --config"


@dataclass(frozen=True)
class ConfigChoice:
    """With no `path`, each term gets the recorded config that its operator ran with."""

    path: Path | None = None
    plugin_files: Sequence[Path] = ()
    skip_unknown_plugins: bool = False
    kube_version: str | None = None


def verify(path: Path, choice: ConfigChoice) -> VerifyResult:
    """It raises InputError if the recording has no decision that can be checked."""
    evidence = Evidence(path)
    if not (evidence.terms or evidence.complete):
        raise InputError(
            f"{path}: the recording is cut short, and has no log of the operator's cycles up to there, so "
            "there is nothing to verify"
        )
    if not evidence.terms:
        raise InputError(
            f"{path}: the recording has no log of the operator's cycles, so there is nothing to verify. "
            "Either wattif's operator was not running, it or the recorder was too old to keep one, or the "
            "recorder was not allowed to read the Lease wattif-cycles"
        )
    verdict = VerifyResult()
    rests = [_verify_term(term, evidence, choice, verdict) for term in evidence.terms.values()]
    rests.append(NotChecked(evidence.strays["unknown_term"], _UNKNOWN_TERM))
    rests.append(NotChecked(evidence.strays["unmarked"], _UNMARKED))
    verdict.not_checked = [rest for rest in rests if rest.decisions or rest.reason == LOG_HAS_HOLE]
    if not (verdict.matched or verdict.different):
        reasons = "; ".join(dict.fromkeys(rest.reason for rest in verdict.not_checked))
        raise InputError(
            f"{path}: none of the operator's decisions can be checked: {reasons}"
            if reasons
            else f"{path}: the operator decided nothing while it was recorded, so there is nothing to verify"
        )
    if forged := evidence.strays["forged"]:
        verdict.note(f"Marks on pods that the operator did not write, which were ignored: {forged:,}.")
    if off_plan := evidence.strays["off_plan"]:
        verdict.note(f"Pods that kube-scheduler bound to another node than the planned one: {off_plan:,}.")
    if not evidence.complete:
        verdict.note(f"{path.name} is cut short, and is checked up to there.")
    return verdict


def _verify_term(
    term: RecordedTerm, evidence: Evidence, choice: ConfigChoice, verdict: VerifyResult
) -> NotChecked:
    if 1 not in term.cycles:
        return rest_of(term, 1, BEGAN_EARLIER)
    kube_version = choice.kube_version or f"1.{term.mark.kube_minor}"
    if choice.path is not None:
        config = load_config(choice.path, choice.plugin_files, choice.skip_unknown_plugins, kube_version)
        if checksum_of_profiles(config.profiles.values()) != term.mark.profiles:
            verdict.note(f"{choice.path.name} is not the config that the operator ran with.")
    elif isinstance(found := _recorded_config(term.mark, evidence, choice, kube_version), Config):
        config = found
    else:
        return rest_of(term, 1, found)
    if term.mark.wattif_version != version("wattif"):
        verdict.note(
            f"The operator was wattif {term.mark.wattif_version}, which may decide otherwise than this one."
        )
    cycles_before = verdict.cycles
    rest = TermReplay(term, config, evidence, verdict).run()
    verdict.terms += verdict.cycles > cycles_before
    return rest


def _recorded_config(
    term: TermMark, evidence: Evidence, choice: ConfigChoice, kube_version: str
) -> Config | str:
    """Or else why there is none. The ConfigMap may have changed while an operator ran on with the old one."""
    problem = _UNKNOWN_CONFIG
    for installed in (*evidence.configs, None):
        try:
            config = parse_installed(
                installed, choice.plugin_files, choice.skip_unknown_plugins, kube_version
            )
        except InputError as error:
            problem = str(error)
            continue
        if checksum_of_profiles(config.profiles.values()) == term.profiles:
            return config
    return problem
