"""Sets wattif's answer for one pod beside kube-scheduler's."""

from wattif.explanation import explain
from wattif.preemption import candidates, find_preemption

NOW = 2e9
CONFLICT = "pod affinity terms conflict"


def compare(verdict, config, framework, nominations, pod):
    """Yields each difference."""
    decision = nominations.decide(framework.cluster, framework.profile, pod)
    cached = nominations.select(framework, pod)
    if cached != decision.selected:
        yield f"the cache selects {cached}, and the plain path {decision.selected}"
    if verdict.node is not None:
        yield from _compare_placement(verdict, decision, framework, nominations.node_of(pod.uid))
        return
    message = explain(framework.cluster, config, pod, others=nominations, now=NOW).summary
    # After a conflict, kube-scheduler's message ends in an internal error that we don't imitate.
    if message != verdict.message and not (CONFLICT in message and CONFLICT in verdict.message):
        yield f"message: ours {message!r}, theirs {verdict.message!r}"
    if decision.selected is None:
        yield from _compare_preemption(verdict, decision, framework, nominations, pod)


def _compare_placement(verdict, decision, framework, nominated):
    if verdict.scores:
        ours, theirs = _without_zeros(decision.scores), _without_zeros(verdict.scores)
        for node in sorted(ours.keys() | theirs.keys()):
            if ours.get(node) != theirs.get(node):
                yield f"scores on {node}: ours {ours.get(node)}, theirs {theirs.get(node)}"
        acceptable = sum(theirs.get(decision.selected, {}).values()) == sum(theirs[verdict.node].values())
    elif verdict.node == nominated:
        acceptable = decision.selected == nominated
    elif not framework.profile.scorers:  # kube-scheduler then stops at the first node that passes.
        acceptable = verdict.node in decision.scores
    else:
        acceptable = list(decision.scores) == [verdict.node]
    if not acceptable:
        yield f"selected: ours {decision.selected} of {list(decision.scores)}, theirs {verdict.node}"


def _without_zeros(scores):
    """A skipped plugin is the same as one that scores 0."""
    return {node: {name: n for name, n in by_plugin.items() if n} for node, by_plugin in scores.items()}


def _compare_preemption(verdict, decision, framework, nominations, pod):
    chosen = find_preemption(framework, pod, nominations, NOW)
    if (chosen and chosen.node) != verdict.nominated:
        yield f"preempts on: ours {chosen and chosen.node}, theirs {verdict.nominated}"
    if verdict.resolvable is not None:
        resolvable = sum(refusal.resolvable for refusal in decision.refusals.values())
        if resolvable != verdict.resolvable:
            yield f"nodes where preemption might help: ours {resolvable}, theirs {verdict.resolvable}"
    if verdict.victims:
        victims = {
            candidate.node: {f"{victim.namespace}/{victim.name}" for victim in candidate.victims}
            for candidate in candidates(framework, pod, nominations, NOW)
        }
        if victims != verdict.victims:
            yield f"victims: ours {victims}, theirs {dict(verdict.victims)}"
