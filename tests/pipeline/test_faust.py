"""What we rely on in Faust and aiokafka beyond their documented interfaces."""

import ast
import asyncio
import inspect
import re
from pathlib import Path

import faust
import pytest
from aiokafka import AIOKafkaConsumer
from aiokafka.consumer.fetcher import Fetcher, FetchResult, PartitionRecords
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.consumer.subscription_state import Assignment, SubscriptionState, TopicPartitionState
from aiokafka.protocol.fetch import FetchRequest
from faust.assignor import PartitionAssignor
from faust.tables.recovery import Recovery
from faust.transport.drivers.aiokafka import AIOKafkaConsumerThread, Consumer
from faust.types import TP

from lagrules.agents.app import build_topology
from lagrules.models.config import Config

AGENTS = Path(__file__).parents[2] / "agents"
RELIED_ON = {
    faust.App: "_new_transport _create_directories",
    faust.Channel: "_queue",
    faust.Table: "send_changelog",
    Recovery: "flush_buffers active_offsets",
    PartitionAssignor: "_perform_assignment _update_member_urls _get_client_metadata _protocol_assignments",
    Consumer: "_thread _new_consumer_thread _wait_next_records _get_active_partitions _getmany perform_seek",
    AIOKafkaConsumerThread: "_create_worker_consumer _consumer verify_event_path call_thread",
    AIOKafkaConsumer: "_isolation_level _fetch_max_wait_ms _fetch_max_bytes _client_rack _fetcher _coordinator "
    "_subscription",
    GroupCoordinator: "_start_heartbeat_task request_rejoin check_errors",
    Fetcher: "_proc_fetch_request _subscriptions _records _notify _wait_consume_future fetched_records",
    FetchRequest: "_max_wait_ms",
    FetchResult: "_partition_records _update_position _created check_assignment has_more",
    PartitionRecords: "next_fetch_offset _consumer_record _records _contains_abort_marker",
    SubscriptionState: "fetch_context",
    Assignment: "state_value",
    TopicPartitionState: "lso timestamp highwater has_valid_position",
}


@pytest.mark.parametrize("owner", RELIED_ON, ids=lambda owner: owner.__name__)
def test_each_name_is_still_there(owner):
    sources = "".join(inspect.getsource(base) for base in owner.__mro__ if base.__module__.startswith(("faust", "aio")))
    assigned = set(re.findall(r"self\.(\w+)(?::[^=\n]+)? = ", sources))
    gone = [name for name in RELIED_ON[owner].split() if name not in assigned and not hasattr(owner, name)]
    assert not gone, f"{owner.__module__}.{owner.__name__} no longer has {gone}, which agents/faust/ relies on"


def foreign_private_names(path):
    """The private attributes that a module uses or overrides, and that are not its own."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    used = {node.attr for node in attributes}
    methods = {
        method.name
        for node in nodes
        if isinstance(node, ast.ClassDef)
        for method in node.body
        if isinstance(method, ast.FunctionDef | ast.AsyncFunctionDef)
    }
    stored = {node.attr for node in attributes if type(node.ctx) is ast.Store and ast.unparse(node.value) == "self"}
    overridden = methods - used
    return {name for name in (used - methods - stored) | overridden if re.fullmatch("_[a-z_]*[a-z]", name)}


def test_the_list_is_whole_and_one_folder_has_them_all():
    listed = {name for names in RELIED_ON.values() for name in names.split()}
    for path in AGENTS.rglob("*.py"):
        names = foreign_private_names(path)
        assert not (names - listed if path.parent.name == "faust" else names & listed), path


def test_the_table_refuses_a_write_that_is_not_fenced():
    table = build_topology(Config.parse({"groups": {"g": {"sensors": ["a"], "step": "5m"}}})).table
    with pytest.raises(TypeError):
        table["g/chunk"] = b"state"
    assert table.chunks_by_job() == {}


def test_a_changelog_that_faust_has_not_begun_to_restore_has_no_offset():
    """A rebalance may hand Faust a partition just as the recovery before it ends."""

    async def restored():
        app, _, _, table = build_topology(Config.parse({"groups": {"g": {"sensors": ["a"], "step": "5m"}}}))
        for number in 0, 1:
            app.tables.recovery.add_active(table, TP("changelog", number))
        app.tables.recovery.active_offsets[TP("changelog", 1)] = 0
        return app.restored_offsets()

    assert asyncio.run(restored()) == {("changelog", 1): 0}
