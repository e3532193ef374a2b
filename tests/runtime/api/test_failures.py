from wattif.api.failures import FailureCode, parse_failure, with_code


def test_a_code_is_found_among_kube_schedulers_words_whatever_our_own_are():
    held = with_code("reworded", FailureCode.ROOM_HELD)
    message = f"0/3 nodes are available: 1 Insufficient cpu, 2 {held}. preemption: not helpful."
    failure = parse_failure(message)
    assert (failure.message, failure.codes) == (message, {FailureCode.ROOM_HELD})


def test_words_alone_give_no_code():
    assert parse_failure('webhook "x" denied it: the gang is incomplete').codes == set()
    assert parse_failure("") is None
