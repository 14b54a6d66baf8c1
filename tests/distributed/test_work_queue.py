from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from infocons_dist.distributed.runtime.work_queue import ATTEMPTS, WorkQueue


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.integers(0, 60), st.integers(1, 5), st.randoms(use_true_random=False))
def test_every_item_finishes_once_whatever_befalls_the_batches(count, workers, random):
    queue, in_flight, finished = WorkQueue(count), [], Counter()
    faults = 30
    while queue.unfinished:
        while len(in_flight) < workers and (queue.has_retries or queue.waiting):
            in_flight.append([queue.take_retry()] if queue.has_retries else queue.take(workers))
        assert in_flight, "items were lost"
        batch = in_flight.pop(random.randrange(len(in_flight)))
        fate = random.choice(["answer", "cut short", "die", "be late"]) if faults > 0 else "answer"
        faults -= 1
        if fate == "be late":
            queue.speculate(batch)
            in_flight.append(batch)
            workers += 1
            continue
        done = queue.record_failure(batch) if fate == "die" else batch[:1] if fate == "cut short" else batch
        finished.update(index for index in done if queue.finish(index))
        if fate != "die":
            queue.record_time(len(done), random.choice([1e-5, 0.01, 1.0]))
            queue.give_back(batch[len(done) :])
    assert finished == dict.fromkeys(range(count), 1)


def test_only_the_item_that_keeps_killing_is_given_up():
    queue = WorkQueue(40)
    batch = queue.take(workers=1)
    assert len(batch) > 1
    assert queue.record_failure(batch) == []
    for _ in range(ATTEMPTS - 2):
        assert queue.record_failure(batch[:1]) == []
    assert queue.record_failure(batch[:1]) == batch[:1]


def test_batches_follow_the_measured_time_and_shrink_towards_the_end():
    queue, sizes = WorkQueue(5000, first_batch=1), []
    while queue.waiting:
        sizes.append(len(queue.take(workers=4)))
        queue.record_time(sizes[-1], sizes[-1] / 256)
    assert sizes[:2] == [1, 64]
    assert sizes[1:] == sorted(sizes[1:], reverse=True)
    assert sizes[-1] == 1
