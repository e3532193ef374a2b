"""Sets wattif's answer for one pod beside kube-scheduler's."""

from wattif.explanation import explain
from wattif.preemption import candidates, find_preemption

NOW = 2e9


def compare(verdict, config, framework, nominations, pod):
    """Yields each difference."""
    decision = nominations.decide(framework.cluster, framework.profile, pod)
    cached = nominations.select(framework, pod)
    if cached != decision.selected:
        yield f"the cache selects {cached}, and the plain path {decision.selected}"
    if verdict.node is None:
        message = explain(framework.cluster, config, pod, others=nominations, now=NOW).summary
        if message != verdict.message:
            yield f"message: ours {message!r}, theirs {verdict.message!r}"
        if decision.selected is None:
            yield from _compare_preemption(verdict, decision, framework, nominations, pod)
    elif verdict.scores:
        ours, theirs = _without_zeros(decision.scores), _without_zeros(verdict.scores)
        for node in sorted(ours.keys() | theirs.keys()):
            if ours.get(node) != theirs.get(node):
                yield f"scores on {node}: ours {ours.get(node)}, theirs {theirs.get(node)}"
        if sum(theirs.get(decision.selected, {}).values()) != sum(theirs[verdict.node].values()):
            yield f"selected: ours {decision.selected}, theirs {verdict.node}"
    elif nominations.node_of(pod.uid) == verdict.node or not framework.profile.scorers:
        # Here kube-scheduler stops at the first node that passes.
        if verdict.node not in decision.scores:
            yield f"we refuse {verdict.node}: {decision.refusals[verdict.node]}"
        elif nominations.node_of(pod.uid) == verdict.node != decision.selected:
            yield f"selected: ours {decision.selected}, theirs the nominated {verdict.node}"
    elif list(decision.scores) != [verdict.node]:
        yield f"feasible: ours {list(decision.scores)}, theirs {verdict.node} alone"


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
