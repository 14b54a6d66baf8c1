from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from infocons_dist.distributed.runtime.work_queue import ATTEMPTS, WorkQueue


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.integers(0, 60), st.integers(1, 5), st.randoms(use_true_random=False))
def test_every_item_finishes_once_whatever_befalls_the_batches(count, workers, random):
    queue, in_flight, finished = WorkQueue(count // 3), [], Counter()
    queue.extend(count - count // 3, is_span=True)
    faults = 30
    while queue.unfinished:
        while len(in_flight) < workers and (queue.has_retries or queue.waiting):
            queue.release_spans(but_of=random.sample(range(5), 3))
            batch = [queue.take_retry()] if queue.has_retries else queue.take(workers, random.randrange(5))
            in_flight += [batch] if batch else []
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


def test_a_span_stays_with_its_worker_until_another_has_nothing_left():
    queue, taken = WorkQueue(0), {"a": [], "b": []}
    for count in (100, 20, 20):
        queue.extend(count, is_span=True)
    queue.record_time(32, 1.0)
    while queue.waiting:
        for worker, items in taken.items():
            items += queue.take(2, worker)
    assert taken["b"][:40] == list(range(100, 140)) and taken["a"] == list(range(len(taken["a"])))
    assert sorted(taken["b"][40:]) == list(range(len(taken["a"]), 100)) and abs(len(taken["a"]) - 70) <= 4


def test_a_span_is_not_split_if_getting_there_takes_longer_than_the_rest():
    for skip_seconds, expected in ((0.002, True), (0.02, False)):
        queue = WorkQueue(0)
        queue.extend(250, is_span=True, skip_seconds=skip_seconds)
        queue.record_time(64, 1.0)
        while queue.waiting > 100:
            queue.take(2, "a")
        assert bool(queue.take(2, "b")) == expected


def test_a_worker_gets_the_localities_that_it_had_in_an_earlier_stage():
    held, localities = set(), {}
    for stage, order in enumerate(["ab", "ba"]):
        queue = WorkQueue(0, first_batch=1, held=held)
        for locality in range(4):
            queue.extend(5, is_span=True, locality=locality)
        while queue.waiting:
            for worker in order:
                localities.setdefault((stage, worker), set()).update(item // 5 for item in queue.take(2, worker))
    assert localities[0, "a"] == localities[1, "a"] == {0, 2} and localities[0, "b"] == localities[1, "b"] == {1, 3}
