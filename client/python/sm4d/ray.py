"""Spreads a job over the daemons of a Ray cluster. It needs `pip install ".[ray]"`.

Each node has sm4d running, and this package. The daemons share a PostgreSQL database, and give
the same names to the same stores. Ray carries the job's id, batch numbers and error messages.
"""

import contextlib
import logging
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sm4d._client import Client
from sm4d._errors import Error, FailedPreconditionError, NotFoundError, UnavailableError
from sm4d._jobs import Job, JobKind, JobOptions, Progress, as_job, start_job
from sm4d.v1 import jobs_pb2 as pb

try:
    import ray
except ModuleNotFoundError as missing:
    if missing.name != "ray":
        raise
    raise ModuleNotFoundError(
        'Ray is not installed; run `pip install ".[ray]"` in a clone of sm4d', name="ray"
    ) from None
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["run"]

_log = logging.getLogger(__name__)
# Seconds between looks at the job and the cluster, and before a failed node is tried again.
_PERIOD = 1.0


def run(
    kind: JobKind,
    source: str,
    *,
    client: Client | None = None,
    per_node: int = 4,
    resource: str | None = None,
    patience: float = 120,
    progress: Progress | None = None,
    **options: "Unpack[JobOptions]",
) -> Job:
    """As `Client.jobs.run`. The same call again goes on with an unfinished job.

    `client`'s daemon lists the objects. Each node, or each that has the Ray resource `resource`,
    is given `per_node` batches at a time. A node that fails is logged, and its batches go to the
    others. If none has worked for `patience` seconds, this raises UnavailableError.

    Unless `ray.init` has been called, it joins the running cluster, or that of $RAY_ADDRESS.
    """
    if per_node < 1:
        raise ValueError("per_node must be at least 1")
    with contextlib.ExitStack() as stack:
        if not ray.is_initialized():
            _join_cluster()
            stack.callback(ray.shutdown)
        client = client or stack.enter_context(Client(retry_for=patience))
        job = start_job(client._connection, kind, source, options, driven=True)
        driver = _Driver(client, job, per_node, resource, patience, progress)
        stack.callback(driver.close)
        job = driver.run()
    if progress:
        progress(job)
    return job


def _join_cluster() -> None:
    try:
        ray.init(address="auto", logging_level=logging.WARNING, log_to_driver=False)
    except ConnectionError as error:
        advice = "start one with `ray start`, or name it in $RAY_ADDRESS"
        raise UnavailableError(f"cannot join a Ray cluster; {advice} ({_brief(error)})") from None


def _brief(error: Exception) -> str:
    """Ray's messages span lines, and may hold a traceback."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[0] if len(lines) == 1 else f"{lines[0]} ... {lines[-1].strip()}"


class _Relay:
    """The actor on each node. It finds its daemon, and its token, in the node's environment."""

    def call(self, job_id: str, batch: int | None) -> Exception | None:
        """With no batch, only checks that the daemon knows the job."""
        try:
            with Client(retry_for=_PERIOD) as client:
                if batch is None:
                    client.jobs.get(job_id)
                else:
                    request = pb.RunJobBatchRequest(id=job_id, batch=batch)
                    client.call(request, pb.RunJobBatchResponse)
        except (Error, OSError, ValueError) as error:
            return error
        return None


@dataclass
class _Node:
    id: str
    name: str
    relay: Any = None
    calls: int = 0
    checked: bool = False
    """Its daemon was seen to know the job, and has not failed since."""
    check_at: float = 0
    problem: Exception | None = None


class _Driver:
    def __init__(
        self,
        client: Client,
        job: Job,
        per_node: int,
        resource: str | None,
        patience: float,
        progress: Progress | None,
    ) -> None:
        self._client = client
        self._job = job
        self._per_node = per_node
        self._resource = resource
        self._patience = patience
        self._progress = progress
        self._nodes: dict[str, _Node] = {}
        self._calls: dict[ray.ObjectRef[Any], tuple[_Node, int | None]] = {}
        self._waiting: deque[int] = deque()
        self._look_at = 0.0
        self._stuck_since: float | None = None

    def close(self) -> None:
        for node in self._nodes.values():
            if node.relay is not None:
                ray.kill(node.relay)

    def run(self) -> Job:
        self._check_first_nodes()
        while self._job.state == "listing":
            time.sleep(_PERIOD / 10)
            self._look()
        pages = self._pages()
        while not self._is_over():
            if len(self._waiting) <= self._per_node * len(self._nodes):
                self._waiting += next(pages, [])
            if not self._waiting and not self._working():
                request = pb.FinishJobRequest(id=self._job.id)
                reply = self._client.call(request, pb.FinishJobResponse, repeatable=True)
                return as_job(reply.job)
            self._hand_out()
            self._check_patience()
            self._collect()
            self._look()
        return self._job

    def _pages(self) -> Iterator[list[int]]:
        """Of the batches that have no result. None is empty."""
        request = pb.ListJobBatchesRequest(id=self._job.id)
        while True:
            page = self._client.call(request, pb.ListJobBatchesResponse, repeatable=True)
            if page.batches:
                yield list(page.batches)
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def _check_first_nodes(self) -> None:
        """So that a cluster that is set up wrongly is refused before anything is written."""
        deadline = time.monotonic() + self._patience
        self._look()
        self._hand_out()
        while self._calls and time.monotonic() < deadline:
            self._collect()
            self._look()
        for node in self._nodes.values():
            if isinstance(node.problem, FailedPreconditionError):
                raise FailedPreconditionError(f"node {node.name}: {node.problem}")

    def _look(self) -> None:
        """At the job and at the cluster, if it is time to."""
        if time.monotonic() < self._look_at:
            return
        self._look_at = time.monotonic() + _PERIOD
        self._job = self._client.jobs.get(self._job.id)
        if self._progress and not self._job.ended:
            self._progress(self._job)
        # The calls of a node that has gone fail by themselves.
        self._nodes = {
            (key := node["NodeID"]): self._nodes.get(key)
            or _Node(key, f"{node['NodeManagerAddress']} ({key[:8]})")
            for node in ray.nodes()  # type: ignore[no-untyped-call]
            if node["Alive"] and (self._resource is None or self._resource in node["Resources"])
        }

    def _is_over(self) -> bool:
        """A job shows as interrupted while no batch has run for a minute, but can go on."""
        return self._job.ended and self._job.state != "interrupted"

    def _working(self) -> bool:
        return any(batch is not None for _, batch in self._calls.values())

    def _hand_out(self) -> None:
        for node in self._nodes.values():
            if not node.checked and not node.calls and time.monotonic() >= node.check_at:
                self._send(node, None)
        ready = [node for node in self._nodes.values() if node.checked]
        while self._waiting and ready:
            node = min(ready, key=lambda node: node.calls)
            if node.calls >= self._per_node:
                return
            self._send(node, self._waiting.popleft())

    def _send(self, node: _Node, batch: int | None) -> None:
        if node.relay is None:
            actor: Any = ray.remote(_Relay)
            node.relay = actor.options(
                # The daemon does the work, so this must not wait for one of Ray's CPUs.
                num_cpus=0,
                max_concurrency=self._per_node,
                scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False),
            ).remote()
        self._calls[node.relay.call.remote(self._job.id, batch)] = node, batch
        node.calls += 1

    def _collect(self) -> None:
        """Waits a while for a call to end, and takes in all that have."""
        calls = list(self._calls)
        if not calls:
            time.sleep(_PERIOD / 10)
            return
        ray.wait(calls, timeout=_PERIOD)
        for call in ray.wait(calls, num_returns=len(calls), timeout=0)[0]:
            node, batch = self._calls.pop(call)
            node.calls -= 1
            try:
                problem = ray.get(call)
            except RayError as error:
                problem, node.relay = UnavailableError(_brief(error)), None
            if problem is not None:
                self._set_aside(node, batch, problem)
            elif batch is None:
                node.checked = True
            else:
                node.problem = self._stuck_since = None

    def _set_aside(self, node: _Node, batch: int | None, problem: Exception) -> None:
        if batch is not None:
            self._waiting.appendleft(batch)
            # The job may have been cancelled, which is no fault of the node's.
            self._job = self._client.jobs.get(self._job.id)
        elif isinstance(problem, NotFoundError):
            problem = FailedPreconditionError(
                f"its daemon does not know job {self._job.id}; the daemons must share one "
                "PostgreSQL database (database.url_file), and be called as the same caller"
            )
        if node.problem is None and not self._is_over():
            _log.warning("node %s gets no work for now: %s", node.name, problem)
        node.problem, node.checked, node.check_at = problem, False, time.monotonic() + _PERIOD

    def _check_patience(self) -> None:
        if self._working():
            return
        self._stuck_since = self._stuck_since or time.monotonic()
        if time.monotonic() - self._stuck_since < self._patience:
            return
        causes = [f"{node.name}: {node.problem or 'no answer'}" for node in self._nodes.values()]
        cause = "; ".join(causes[:3]) or f"none has the resource {self._resource!r}"
        raise UnavailableError(
            f"no node has worked on job {self._job.id} for {self._patience:g} s ({cause}); "
            "mend that, and run the same again"
        )
