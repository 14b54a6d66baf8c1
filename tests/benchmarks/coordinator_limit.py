"""What one driver can hand out: tasks that take no time, singly and in the coordinator's own batches."""

import time
from unittest.mock import patch

import infocons_dist as ic
from infocons_dist.distributed.runtime import work_queue
from infocons_dist.distributed.runtime.jobs import Job

WORKERS = 8
PAYLOAD = 1000  # bytes in each task and in each result


def rate(coordinator, count: int) -> tuple[float, float]:
    """Tasks a second, and the driver's CPU seconds a task, Ray's threads included."""
    began, used = time.perf_counter(), time.process_time()
    coordinator.map(Job(lambda model: bytearray), count, lambda index: bytes(PAYLOAD), lambda index, result: None)
    return count / (time.perf_counter() - began), (time.process_time() - used) / count


def main() -> None:
    with ic.Cluster(WORKERS) as cluster:
        cluster.coordinator.wait_for_workers()
        with patch.object(work_queue, "_MAX_BATCH", 1):
            calls, call_cost = sorted(rate(cluster.coordinator, 3000) for _ in range(3))[1]
        tasks, task_cost = sorted(rate(cluster.coordinator, 300_000) for _ in range(3))[1]
    print(f"one task a call: {calls:,.0f} a second, {call_cost * 1e6:.0f} us of the driver's CPU each")
    print(f"batched: {tasks:,.0f} a second, {task_cost * 1e6:.1f} us of the driver's CPU each")
    print(f"on paper, at {work_queue._CALL_SECONDS} s a call: {calls * work_queue._CALL_SECONDS:,.0f} workers")


if __name__ == "__main__":
    main()
